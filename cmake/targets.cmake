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

# The headers under those folders that do not say "Not a public header".
function(reel_public_headers result)
  list(TRANSFORM ARGN APPEND "/*.hpp" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${patterns})
  foreach(header IN LISTS headers)
    file(READ "${header}" text)
    if(text MATCHES "Not[ \n/]+a[ \n/]+public[ \n/]+header")
      list(REMOVE_ITEM headers "${header}")
    endif()
  endforeach()
  set(${result} ${headers} PARENT_SCOPE)
endfunction()

function(reel_use_version_script target script)
  target_link_options(${target} PRIVATE "LINKER:--version-script=${script}")
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS "${script}")
endfunction()

# Makes a library that users link, which exports only what the headers declare.
function(reel_export target)
  cmake_parse_arguments(PARSE_ARGV 1 headers "" "" "PUBLIC;PRIVATE")
  set(script "${PROJECT_BINARY_DIR}/${target}.map")
  add_custom_command(
    OUTPUT "${script}"
    COMMAND "${CMAKE_COMMAND}" "-DOUT=${script}" "-DPUBLIC=${headers_PUBLIC}" "-DPRIVATE=${headers_PRIVATE}"
            -DVERSION=${PROJECT_VERSION} -P cmake/exports.cmake
    DEPENDS cmake/exports.cmake ${headers_PUBLIC} ${headers_PRIVATE}
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}" VERBATIM)
  target_sources(${target} PRIVATE "${script}")
  reel_use_version_script(${target} "${script}")
  string(REGEX MATCH "^[0-9]+[.][0-9]+" series ${PROJECT_VERSION})
  set_target_properties(${target} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${series})
  if(REEL_FUZZ)
    target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link)
  endif()
endfunction()

# Parsing the standard library is a third of the time that a small file takes.
function(reel_precompile_headers target)
  foreach(header algorithm chrono cmath filesystem functional map memory mutex numeric optional span
                 sstream unordered_map variant vector)
    target_precompile_headers(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:<${header}$<ANGLE-R>>")
  endforeach()
  # libstdc++ turns these off for std::string with pragmas, which g++ loses when it precompiles.
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-stringop-overflow;-Wno-stringop-overread;-Wno-array-bounds>")
endfunction()

function(reel_set_up target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>")
  # Options are structs in which a caller names only some fields.
  set(options -Wall -Wextra -Wno-missing-field-initializers -fno-semantic-interposition
              $<$<BOOL:${REEL_WERROR}>:-Werror>)
  list(APPEND options $<$<CONFIG:>:-O3>)  # under a project that has no build type
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    list(APPEND options -Wno-restrict)  # GCC 12 reports it falsely for "text" + std::string
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${options}>")
  get_target_property(type ${target} TYPE)
  set(to_libraries .)
  if(REEL_INSTALL AND type STREQUAL "EXECUTABLE")
    file(RELATIVE_PATH to_libraries "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
  endif()
  set_target_properties(${target} PROPERTIES
    INSTALL_RPATH "$ORIGIN/${to_libraries}"
    INSTALL_RPATH_USE_LINK_PATH ON
    CXX_SCAN_FOR_MODULES OFF
    CXX_EXTENSIONS OFF
    POSITION_INDEPENDENT_CODE ON
    VISIBILITY_INLINES_HIDDEN ON
    UNITY_BUILD OFF
    DEBUG_POSTFIX ""  # plug-ins are loaded by name
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin"
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
  # A parent project may hide symbols by default, but here the linker scripts choose.
  set_property(TARGET ${target} PROPERTY CXX_VISIBILITY_PRESET)
  set_property(TARGET ${target} PROPERTY CUDA_VISIBILITY_PRESET)
endfunction()
