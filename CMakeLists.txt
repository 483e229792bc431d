cmake_minimum_required(VERSION 3.25)
project(reel DESCRIPTION "A C++20 library for training neural networks" LANGUAGES CXX)
set(PROJECT_VERSION 0.2.0)  # given to project(), it would become that of a parent which has none

set(REEL_CUDA AUTO CACHE STRING "Build the CUDA backend: ON, OFF, or AUTO (with a toolkit and a GPU)")
set_property(CACHE REEL_CUDA PROPERTY STRINGS AUTO ON OFF)
set(REEL_MPI AUTO CACHE STRING "Build the MPI library: ON, OFF, or AUTO (where MPI is found)")
set_property(CACHE REEL_MPI PROPERTY STRINGS AUTO ON OFF)
option(REEL_SPEECH "Build the speech library and reel-asr" ON)
option(REEL_TESTS "Build the tests, the examples and the benchmark" ${PROJECT_IS_TOP_LEVEL})
option(REEL_INSTALL "Install Reel with the project" ${PROJECT_IS_TOP_LEVEL})
option(REEL_FUZZ "Build reel-fuzz, with clang and AddressSanitizer" OFF)
option(REEL_WERROR "Treat warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()

if(REEL_INSTALL)
  include(GNUInstallDirs)
endif()
include(GenerateExportHeader)
include(cmake/targets.cmake)
include(third_party/dependencies.cmake)

set(framework_folders core compiler autograd state nn optim losses training)
reel_link_headers(${framework_folders} backends data onnx speech)
configure_file(reel.hpp include/reel/reel.hpp COPYONLY)

add_subdirectory(backends/cpu)

reel_sources(framework_sources ${framework_folders})
list(FILTER framework_sources EXCLUDE REGEX "/distributed/mpi/[^/]*$")
add_library(reel SHARED ${framework_sources} $<TARGET_OBJECTS:reel_cpu>)
add_library(reel::reel ALIAS reel)
target_link_libraries(reel PRIVATE reel_cpu spdlog::spdlog nlohmann_json::nlohmann_json
                                   Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(reel PRIVATE LINKER:-Bsymbolic-functions)  # its calls to itself are direct
set_source_files_properties(core/support/version.cpp core/runtime/plugin.cpp
                            PROPERTIES COMPILE_DEFINITIONS REEL_VERSION="${PROJECT_VERSION}")
reel_set_up_library(reel)
reel_public_headers(reel ${framework_folders} core/detail)
generate_export_header(reel EXPORT_MACRO_NAME REEL_API EXPORT_FILE_NAME include/reel/export.hpp)
target_sources(reel PUBLIC FILE_SET HEADERS FILES "${PROJECT_BINARY_DIR}/include/reel/reel.hpp"
                                                  "${PROJECT_BINARY_DIR}/include/reel/export.hpp")

if(REEL_WITH_CUDA)
  add_subdirectory(backends/cuda)
else()
  file(REMOVE "${PROJECT_BINARY_DIR}/lib/libreel_cuda.so")  # an earlier build's would be loaded
endif()

if(REEL_WITH_MPI)
  add_subdirectory(training/distributed/mpi)
else()
  file(REMOVE "${PROJECT_BINARY_DIR}/lib/libreel_mpi.so")
endif()

if(reel_formats_FOUND AND REEL_DLPACK_INCLUDE)
  add_subdirectory(data)
endif()

if(REEL_WITH_ONNX)
  add_subdirectory(onnx)
endif()

if(REEL_WITH_SPEECH)
  reel_sources(speech_sources speech)
  list(FILTER speech_sources EXCLUDE REGEX "/speech/(audio/ffmpeg|hub)/[^/]*$")
  add_library(reel_speech SHARED ${speech_sources})
  add_library(reel::speech ALIAS reel_speech)
  target_link_libraries(reel_speech PUBLIC reel::reel
                                    PRIVATE reel::onnx PkgConfig::reel_audio ZLIB::ZLIB nlohmann_json::nlohmann_json)
  reel_set_up_library(reel_speech)
  reel_public_headers(reel_speech speech)
  set_target_properties(reel_speech PROPERTIES EXPORT_NAME speech)
  add_subdirectory(speech/audio/ffmpeg)
  add_subdirectory(speech/hub)
  if(PROJECT_IS_TOP_LEVEL)
    add_subdirectory(tools/reel-asr)
    add_subdirectory(tools/demo-corpus)
  endif()
endif()

if(REEL_TESTS)
  enable_testing()
  add_subdirectory(examples/basics)
  if(REEL_WITH_SPEECH)
    add_subdirectory(examples/language)
    add_subdirectory(examples/speech)
    add_subdirectory(examples/vision)
  endif()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()

if(REEL_INSTALL)
  include(cmake/install.cmake)
endif()
