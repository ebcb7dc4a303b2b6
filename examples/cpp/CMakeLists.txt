cmake_minimum_required(VERSION 3.22)
project(my_daemon LANGUAGES CXX)

find_package(poold REQUIRED)
add_executable(my-daemon main.cpp)
target_link_libraries(my-daemon PRIVATE poold::poold)
