find_package(OpenMP REQUIRED COMPONENTS CXX)
find_path(REEL_HIGHWAY_INCLUDE hwy/highway.h)
find_library(REEL_HIGHWAY_LIBRARY hwy)
if(NOT REEL_HIGHWAY_INCLUDE OR NOT REEL_HIGHWAY_LIBRARY)
  message(FATAL_ERROR "reel-losses needs Highway 1.0.3 or later: apt install libhwy-dev")
endif()

file(GLOB kernels CONFIGURE_DEPENDS RELATIVE "${root}" "${root}/backends/cpu/losses/*.cpp")
reel_add_part(reel_cpu MODULE ${kernels}
  backends/cpu/codegen/lanes.cpp backends/cpu/neural/gemm.cpp backends/cpu/runtime/parallel.cpp
  core/runtime/cgroups.cpp core/runtime/host_memory.cpp python/native/cpu/place.cpp)
include("${root}/backends/cpu/options.cmake")
target_include_directories(reel_cpu SYSTEM PRIVATE "${REEL_HIGHWAY_INCLUDE}")
target_link_libraries(reel_cpu PRIVATE "${REEL_HIGHWAY_LIBRARY}" OpenMP::OpenMP_CXX)
set_target_properties(reel_cpu PROPERTIES OUTPUT_NAME reel_losses_cpu)

# The wheel carries Highway's small library, under the name that ours asks for.
file(REAL_PATH "${REEL_HIGHWAY_LIBRARY}" highway)
if(highway MATCHES "libhwy[.]so[.][0-9]+")
  install(FILES "${highway}" DESTINATION reel_losses/lib RENAME "${CMAKE_MATCH_0}")
endif()
