enable_language(C)
cmake_path(GET REEL_ONNX_SCHEMA PARENT_PATH schema_folder)
add_custom_command(OUTPUT onnx.pb-c.c onnx.pb-c.h DEPENDS "${REEL_ONNX_SCHEMA}"
                   COMMAND "${REEL_PROTOC}" "-I${schema_folder}" --c_out=. onnx.proto VERBATIM)

reel_sources(sources .)
add_library(reel_onnx SHARED ${sources} onnx.pb-c.c)
target_include_directories(reel_onnx SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
add_library(reel::onnx ALIAS reel_onnx)
target_link_libraries(reel_onnx PUBLIC reel::reel PRIVATE PkgConfig::reel_protobuf)
reel_set_up_library(reel_onnx)
reel_public_headers(reel_onnx onnx)
set_target_properties(reel_onnx PROPERTIES EXPORT_NAME onnx)
