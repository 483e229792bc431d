# What all of Reel's targets have in common.

# A header lies beside its source file, and is included as <reel/FOLDER/NAME.hpp>. Links in the
# build folder give it that name.
function(reel_link_headers)
  file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/include/reel")
  foreach(name IN LISTS ARGN)
    file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${name}" "${PROJECT_BINARY_DIR}/include/reel/${name}"
         SYMBOLIC)
  endforeach()
endfunction()

# Every source file under those folders, so that adding one needs no change here.
function(reel_sources result)
  list(TRANSFORM ARGN APPEND "/*.cpp" OUTPUT_VARIABLE cpp)
  list(TRANSFORM ARGN APPEND "/*.cu" OUTPUT_VARIABLE cu)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${cpp} ${cu})
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

function(reel_set_up target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>")
  # Options are structs in which a caller names only some fields.
  set(options -Wall -Wextra -Wno-missing-field-initializers -fno-semantic-interposition
              $<$<BOOL:${REEL_WERROR}>:-Werror>)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    list(APPEND options -Wno-restrict)  # GCC 12 reports it falsely for "text" + std::string
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${options}>")
  set_target_properties(${target} PROPERTIES
    CXX_EXTENSIONS OFF
    POSITION_INDEPENDENT_CODE ON
    VISIBILITY_INLINES_HIDDEN ON
    BUILD_RPATH_USE_ORIGIN ON
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin"
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
endfunction()
