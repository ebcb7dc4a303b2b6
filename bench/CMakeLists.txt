add_executable(bench-load load/main.cpp load/peers.cpp load/poold.cpp load/wire.cpp)
target_link_libraries(bench-load PRIVATE poold_proto Threads::Threads)

if(POOLD_SHARED)
  add_executable(bench-nats nats.cpp)
  target_link_libraries(bench-nats PRIVATE PkgConfig::poold_nats Threads::Threads)
endif()

add_executable(bench-native native.cpp)
target_link_libraries(bench-native PRIVATE poold::poold)
