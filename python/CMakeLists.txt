# The wheel's two libraries, one for each device. Each has the C interface in native/, over the
# backend's own kernel files.
cmake_minimum_required(VERSION 3.25)
project(reel_losses LANGUAGES CXX)

set(REEL_CUDA AUTO CACHE STRING "Build for CUDA: ON, OFF, or AUTO (with a toolkit)")
option(REEL_WERROR "Treat warnings as errors" OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

cmake_path(GET PROJECT_SOURCE_DIR PARENT_PATH root)
set(native "${PROJECT_SOURCE_DIR}/native")
include("${root}/cmake/targets.cmake")
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/include/reel")
foreach(folder core backends python)
  file(CREATE_LINK "${root}/${folder}" "${PROJECT_BINARY_DIR}/include/reel/${folder}" SYMBOLIC)
endforeach()
file(CONFIGURE OUTPUT include/reel/export.hpp CONTENT "#pragma once\n#define REEL_API\n")

# The linker drops the functions that no loss reaches, and with them their calls to the rest of Reel.
function(reel_add_part target type)
  list(TRANSFORM ARGN PREPEND "${root}/")
  add_library(${target} ${type} ${ARGN})
  reel_set_up(${target})
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-ffunction-sections;-fdata-sections>")
  if(type STREQUAL "MODULE")
    target_sources(${target} PRIVATE ${interface} $<TARGET_OBJECTS:reel_core>)
    target_link_options(${target} PRIVATE LINKER:--gc-sections LINKER:-z,defs)
    reel_use_version_script(${target} "${native}/exports.map")
    install(TARGETS ${target} DESTINATION reel_losses/lib)
  endif()
endfunction()

reel_add_part(reel_core OBJECT
  core/arrays/array.cpp core/arrays/dtype.cpp core/arrays/shape.cpp core/arrays/views.cpp
  core/dispatch/fault.cpp core/runtime/device.cpp core/runtime/memory.cpp core/support/error.cpp
  python/native/runtime.cpp)
set(interface "${native}/ctc.cpp" "${native}/transducer.cpp")

add_subdirectory(native/cpu)

string(TOUPPER "${REEL_CUDA}" cuda_choice)
if(cuda_choice STREQUAL "ON")
  find_package(CUDAToolkit 12.8 REQUIRED)
elseif(cuda_choice STREQUAL "AUTO")
  find_package(CUDAToolkit 12.8)
elseif(NOT cuda_choice STREQUAL "OFF")
  message(FATAL_ERROR "REEL_CUDA is '${REEL_CUDA}': use AUTO, ON or OFF")
endif()
if(CUDAToolkit_FOUND)
  add_subdirectory(native/cuda)
endif()

install(FILES "${root}/LICENSE" DESTINATION reel_losses)
