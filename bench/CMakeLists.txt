reel_sources(sources .)
list(FILTER sources EXCLUDE REGEX fp8_loss)
add_executable(reel-bench ${sources})
target_link_libraries(reel-bench PRIVATE reel::reel CLI11::CLI11)
reel_set_up(reel-bench)
if(TARGET reel_speech)
  target_link_libraries(reel-bench PRIVATE reel::speech)
  set_property(SOURCE hub_steps.cpp PROPERTY COMPILE_DEFINITIONS REEL_WITH_SPEECH)
endif()
add_executable(reel-fp8-loss fp8_loss.cpp)
target_link_libraries(reel-fp8-loss PRIVATE reel::reel)
reel_set_up(reel-fp8-loss)
# Parsing flags is slow to compile and takes no time to run.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
set_property(SOURCE compiling.cpp PROPERTY COMPILE_DEFINITIONS
             REEL_COMPILER="${CMAKE_CXX_COMPILER}"
             REEL_INCLUDE_FOLDER="${PROJECT_BINARY_DIR}/include"
             REEL_MLP_SOURCE="${PROJECT_SOURCE_DIR}/examples/basics/mlp.cpp")
