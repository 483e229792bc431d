# Writes a linker script that exports only what some headers declare.
#
#   cmake -DOUT=FILE -DPUBLIC=HEADERS -DPRIVATE=HEADERS -DVERSION=X.Y.Z -P exports.cmake
#
# The private names are for Reel's other libraries. Their tag has the version, so the loader refuses
# to mix two releases.
cmake_minimum_required(VERSION 3.25)

# Patterns of mangled names. In formatted code, what a namespace declares starts in column 0.
function(patterns_of result)
  set(scopes "")
  foreach(header IN LISTS ARGN)
    file(READ "${header}" text)
    string(REGEX REPLACE "//[^\n]*" "" text "${text}")
    string(REGEX MATCHALL "\nnamespace reel[a-z:]*" spaces "${text}")
    string(REGEX MATCHALL "\n(class|struct) +(detail::)?[A-Za-z0-9_]+" types "${text}")
    string(REGEX MATCHALL "\n[A-Za-z[][^\n(;={]*\\(|\nextern [^\n;]*" others "${text}")
    string(REGEX MATCHALL "\nnamespace [a-z]+ " inner "${text}")
    string(REGEX REPLACE "[][]" "" names "${types};${others}")  # they would group a list's items
    list(TRANSFORM names REPLACE "^.*[^A-Za-z0-9_]([A-Za-z0-9_]+)\\(?$" "\\1")
    list(FILTER names INCLUDE REGEX "^[A-Za-z0-9_]+$")
    list(TRANSFORM inner REPLACE "\nnamespace (.*) " "::\\1")
    foreach(space IN LISTS spaces)
      string(REPLACE "\nnamespace " "" space "${space}")
      foreach(within "" ${inner})
        string(REPLACE "::" ";" parts "${space}${within}")
        set(prefix "")
        foreach(part IN LISTS parts)
          string(LENGTH "${part}" length)
          string(APPEND prefix "${length}${part}")
        endforeach()
        foreach(name IN LISTS names)
          string(LENGTH "${name}" length)
          list(APPEND scopes "${prefix}${length}${name}")
        endforeach()
        if(text MATCHES "\n[A-Za-z][^\n]* operator")
          list(APPEND scopes "${prefix}[a-z]")
        endif()
      endforeach()
    endforeach()
  endforeach()
  list(REMOVE_DUPLICATES scopes)
  # Plain names; const and ref-qualified members; type information and virtual tables.
  list(TRANSFORM scopes REPLACE "^(.+)$" "    _ZN\\1*@ _ZN[KOR]\\1*@ _ZNK[OR]\\1*@ _ZT[ISV]N\\1*@\n")
  list(JOIN scopes "" text)
  set(${result} "${text}" PARENT_SCOPE)
endfunction()

patterns_of(public ${PUBLIC})
patterns_of(private ${PRIVATE})
string(REPLACE "@" ";" script
       "REEL_PRIVATE_${VERSION} {\n  global:\n${private}}@\nREEL {\n  global:\n${public}  local: *@\n}@\n")
file(WRITE "${OUT}" "${script}")
