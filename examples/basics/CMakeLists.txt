# Each file is a program: mlp.cpp builds reel-example-mlp.
reel_sources(sources .)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  string(REPLACE _ - name "reel-example-${name}")
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE reel::reel)
  reel_set_up(${name})
endforeach()
