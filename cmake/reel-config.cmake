# find_package(reel [COMPONENTS speech]) gives reel::reel and, if it was built, reel::speech.
file(REAL_PATH "${CMAKE_CURRENT_LIST_DIR}" reel_folder)  # /lib may be a link to /usr/lib
include("${reel_folder}/reel-targets.cmake")
foreach(reel_component IN LISTS reel_FIND_COMPONENTS)
  if(TARGET reel::${reel_component})
    set(reel_${reel_component}_FOUND TRUE)
  elseif(reel_FIND_REQUIRED_${reel_component})
    set(reel_FOUND FALSE)
    set(reel_NOT_FOUND_MESSAGE "This Reel has no component ${reel_component}")
  endif()
endforeach()
