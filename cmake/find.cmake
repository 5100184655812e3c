# Finds dependencies, and reports all that are missing at once. A `witness` is the header or program
# under which the table in scripts/install-packages lists the system package.

# Sets `variable` to the folder that holds the header.
macro(boxwright_find_header variable witness)
  find_path(${variable} ${witness})
  boxwright_require(${variable} ${witness})
endmacro()

# Any further arguments are targets that programs must link along with our library.
macro(boxwright_find_package name witness)
  find_package(${name} QUIET)
  boxwright_require(${name}_FOUND ${witness})
  if(${ARGC} GREATER 2)
    list(APPEND BOXWRIGHT_LINKED_PACKAGES ${name})
    list(APPEND BOXWRIGHT_LINKED_TARGETS ${ARGN})
  endif()
endmacro()

# Defines PkgConfig::<name> for the pkg-config modules that follow. Programs must link them too.
macro(boxwright_find_module name witness)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(${name} QUIET IMPORTED_TARGET ${ARGN})
    boxwright_require(${name}_FOUND ${witness})
  else()
    boxwright_find_header(${name}_HEADER_DIR ${witness})
  endif()
  list(APPEND BOXWRIGHT_LINKED_MODULES ${ARGN})
endmacro()

macro(boxwright_require found witness)
  if(NOT ${found})
    list(APPEND BOXWRIGHT_MISSING ${witness})
  endif()
endmacro()

function(boxwright_report_missing)
  if(NOT BOXWRIGHT_MISSING)
    return()
  endif()
  execute_process(
    COMMAND bash ${PROJECT_SOURCE_DIR}/scripts/install-packages --line-for ${BOXWRIGHT_MISSING}
    OUTPUT_VARIABLE line)
  list(JOIN BOXWRIGHT_MISSING ", " missing)
  message(FATAL_ERROR "boxwright cannot find ${missing}. Run this, then try again:\n  ${line}")
endfunction()
