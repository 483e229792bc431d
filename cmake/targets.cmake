# What all of Reel's targets have in common.

# A header is included as <reel/FOLDER/NAME.hpp>. Links in the build folder give it that name.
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

# Makes the headers at the top of those folders public: they are installed, and all others are not.
function(reel_public_headers target)
  list(TRANSFORM ARGN REPLACE ".+" "${PROJECT_SOURCE_DIR}/\\0/*.hpp" OUTPUT_VARIABLE patterns)
  file(GLOB headers CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" ${patterns})
  list(TRANSFORM headers PREPEND "${PROJECT_BINARY_DIR}/include/reel/")
  target_sources(${target} PUBLIC FILE_SET HEADERS BASE_DIRS "${PROJECT_BINARY_DIR}/include" FILES ${headers})
endfunction()

function(reel_use_version_script target script)
  target_link_options(${target} PRIVATE "LINKER:--version-script=${script}")
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS "${script}")
endfunction()

# A library that nothing links: `open_plugin` loads it on first use.
function(reel_set_up_plugin target)
  reel_set_up(${target})
  configure_file("${PROJECT_SOURCE_DIR}/cmake/plugin.map.in" "${PROJECT_BINARY_DIR}/plugin.map" @ONLY)
  reel_use_version_script(${target} "${PROJECT_BINARY_DIR}/plugin.map")
endfunction()

# A library that users link. It exports what is marked REEL_API.
function(reel_set_up_library target)
  reel_set_up(${target})
  reel_precompile_headers(${target})
  reel_use_version_script(${target} "${PROJECT_SOURCE_DIR}/cmake/library.map")
  string(REGEX MATCH "^[0-9]+[.][0-9]+" series ${PROJECT_VERSION})
  set_target_properties(${target} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${series})
  if(REEL_FUZZ)
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fsanitize=fuzzer-no-link>)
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
    CXX_VISIBILITY_PRESET hidden
    CUDA_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    UNITY_BUILD OFF
    DEBUG_POSTFIX ""  # plug-ins are loaded by name
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin"
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
endfunction()
