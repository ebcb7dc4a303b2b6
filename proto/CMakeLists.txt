add_library(poold_proto STATIC error.cpp fields.cpp json_view.cpp json_writer.cpp)
target_link_libraries(poold_proto PUBLIC poold_common PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

# Apart, so that poolctl need not load simdjson.
add_library(poold_parser STATIC message_parser.cpp worker_message.cpp)
target_link_libraries(poold_parser PUBLIC poold_proto PRIVATE simdjson::simdjson)

file(READ openrpc.json POOLD_OPENRPC)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS openrpc.json)
configure_file(openrpc.hpp.in ${PROJECT_BINARY_DIR}/generated/proto/openrpc.hpp @ONLY)
