add_library(poold_core STATIC
  core/catalog.cpp core/crew.cpp core/cron.cpp core/job_id.cpp core/scheduler_jobs.cpp core/scheduler_pools.cpp)
target_link_libraries(poold_core PUBLIC poold_common poold_cctz)

include(http/assets.cmake)
file(GLOB sources CONFIGURE_DEPENDS app/*.cpp config/*.cpp handlers/*.cpp http/*.cpp rpc/*.cpp runtime/*.cpp store/*.cpp)
list(FILTER sources EXCLUDE REGEX "app/main.cpp$")
add_library(poold_daemon STATIC ${sources})
add_library(poold::poold ALIAS poold_daemon)
set_target_properties(poold_daemon PROPERTIES EXPORT_NAME poold OUTPUT_NAME poold)
target_compile_features(poold_daemon PUBLIC cxx_std_20)
# Asio 1.22 does not see that clang has coroutines.
target_compile_definitions(poold_daemon PUBLIC ASIO_HAS_CO_AWAIT=1 ASIO_HAS_STD_COROUTINE=1)
target_include_directories(poold_daemon PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_include_directories(poold_daemon SYSTEM PUBLIC $<BUILD_INTERFACE:${POOLD_ASIO_INCLUDE}>)
target_link_libraries(poold_daemon
  PUBLIC Threads::Threads
  PRIVATE poold_core poold_parser SQLite::SQLite3 spdlog::spdlog tomlplusplus::tomlplusplus
          PkgConfig::poold_httplib PkgConfig::poold_re2 PkgConfig::poold_systemd $<BUILD_INTERFACE:CLI11::CLI11>)
target_precompile_headers(poold_daemon PRIVATE
  <algorithm> <chrono> <condition_variable> <deque> <functional> <list> <map> <memory> <optional> <queue> <random>
  <ranges> <set> <span> <string> <thread> <unordered_map> <unordered_set> <variant> <vector>)

target_compile_definitions(poold_daemon PRIVATE POOLD_SHARED=$<BOOL:${POOLD_SHARED}>)
if(POOLD_SHARED)
  file(GLOB shared_sources CONFIGURE_DEPENDS shared/*.cpp)
  target_sources(poold_daemon PRIVATE ${shared_sources})
  target_link_libraries(poold_daemon PRIVATE PkgConfig::poold_nats)
endif()

add_executable(poold app/main.cpp)
target_link_libraries(poold PRIVATE poold_daemon)
