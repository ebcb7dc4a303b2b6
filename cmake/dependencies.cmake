# What the library links to. An installed package finds them through this file too.
find_package(Threads REQUIRED)
find_package(SQLite3 3.35 REQUIRED)
find_package(simdjson REQUIRED)
find_package(spdlog REQUIRED)
find_package(tomlplusplus REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(poold_httplib REQUIRED IMPORTED_TARGET cpp-httplib)
pkg_check_modules(poold_re2 REQUIRED IMPORTED_TARGET re2)
pkg_check_modules(poold_systemd REQUIRED IMPORTED_TARGET libsystemd)

if(POOLD_SHARED)
  # Debian's CMake file for it is broken.
  pkg_check_modules(poold_nats REQUIRED IMPORTED_TARGET libnats)
endif()

if(NOT TARGET poold_cctz)
  find_library(POOLD_CCTZ_LIBRARY cctz REQUIRED)
  find_path(POOLD_CCTZ_INCLUDE cctz/time_zone.h REQUIRED)
  add_library(poold_cctz INTERFACE IMPORTED)
  target_link_libraries(poold_cctz INTERFACE ${POOLD_CCTZ_LIBRARY})
  target_include_directories(poold_cctz INTERFACE ${POOLD_CCTZ_INCLUDE})
endif()
