find_package(Catch2 REQUIRED)

add_executable(unit-tests
  unit/cron_test.cpp unit/model_test.cpp unit/store_test.cpp unit/values_test.cpp)
target_link_libraries(unit-tests PRIVATE poold_daemon poold_core poold_parser)
if(Catch2_VERSION VERSION_LESS 3)
  target_sources(unit-tests PRIVATE unit/catch_main.cpp)
  set_source_files_properties(unit/catch_main.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_UNITY_BUILD_INCLUSION ON)
  target_link_libraries(unit-tests PRIVATE Catch2::Catch2)
else()
  target_link_libraries(unit-tests PRIVATE Catch2::Catch2WithMain)
endif()

add_executable(test-daemon support/test_daemon.cpp support/faulty_disk.cpp)
target_link_libraries(test-daemon PRIVATE poold::poold SQLite::SQLite3)

add_library(shifted-clock MODULE support/shifted_clock.cpp)
set_target_properties(shifted-clock PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

# The tests build it against the installed package. Here it is for the linter's sake.
add_executable(example-daemon EXCLUDE_FROM_ALL ../examples/cpp/main.cpp)
target_link_libraries(example-daemon PRIVATE poold::poold)

# An object in every build, so that it is always compiled and linted; a program where there is libFuzzer.
add_library(fuzz-target OBJECT fuzz/parsers.cpp)
target_link_libraries(fuzz-target PRIVATE nlohmann_json::nlohmann_json)
if(POOLD_SANITIZE MATCHES "fuzzer")
  add_executable(fuzz-parsers
    ../daemon/core/cron.cpp ../daemon/runtime/attempt.cpp ../daemon/runtime/command_template.cpp
    ../client/poolctl/line_template.cpp)
  target_link_libraries(fuzz-parsers PRIVATE fuzz-target poold_parser poold_cctz PkgConfig::poold_re2)
  target_link_options(fuzz-parsers PRIVATE -fsanitize=fuzzer)
endif()
