reel_sources(sources .)
add_executable(reel-bench ${sources})
target_link_libraries(reel-bench PRIVATE reel::reel CLI11::CLI11)
reel_set_up(reel-bench)
# Parsing flags is slow to compile and takes no time to run.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
