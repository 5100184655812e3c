# Warnings, and no fused multiply-add unless the source asks for one: results must not depend on
# what the compiler chose to contract.
function(boxwright_compile_options target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -Wno-missing-field-initializers
                                           -ffp-contract=off)
  # In a unity build GCC takes each source for a header, and objects to its file-local types.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endfunction()

# Fails if a file in the current folder includes a layer that is not in `allowed`.
function(_boxwright_check_includes layer allowed)
  file(GLOB_RECURSE files *.h *.cpp)
  foreach(file IN LISTS files)
    file(STRINGS ${file} includes REGEX "^#include \"[a-z]+/")
    list(TRANSFORM includes REPLACE "^#include \"([a-z]+)/.*" "\\1")
    list(REMOVE_ITEM includes boxwright ${allowed})
    if(includes)
      message(FATAL_ERROR "${file} includes '${includes}', which '${layer}' does not depend on")
    endif()
  endforeach()
endfunction()

# boxwright_layer(name [DEPENDS layers...] [LIBRARIES third-party targets...])
#
# Builds the current folder as the static library boxwright_<name>, and tests/<name>/ as
# <name>_tests. A main.cpp is left for the folder's executable.
function(boxwright_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "DEPENDS;LIBRARIES")
  set(target boxwright_${name})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(${target} STATIC ${sources})
  boxwright_compile_options(${target})
  foreach(source IN LISTS sources)
    # Highway can compile only one file per unit for every target.
    file(STRINGS ${source} per_target REGEX "^#include <hwy/foreach_target.h>")
    if(per_target)
      set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
    endif()
  endforeach()
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR}/include
                                              ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${target} PUBLIC ${arg_LIBRARIES})

  set(allowed ${name})
  foreach(dependency IN LISTS arg_DEPENDS)
    get_target_property(inherited boxwright_${dependency} BOXWRIGHT_LAYERS)
    list(APPEND allowed ${inherited})
    target_link_libraries(${target} PUBLIC boxwright_${dependency})
  endforeach()
  set_target_properties(${target} PROPERTIES BOXWRIGHT_LAYERS "${allowed}")
  _boxwright_check_includes(${name} "${allowed}")

  file(GLOB_RECURSE tests CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/${name}/*.cpp)
  if(BOXWRIGHT_TESTS AND tests)
    add_executable(${name}_tests ${tests})
    boxwright_compile_options(${name}_tests)
    # Optimizing the tests' own code takes longer than it saves.
    target_compile_options(${name}_tests PRIVATE -O0)
    target_link_libraries(${name}_tests PRIVATE ${target} boxwright_test_support)
    add_test(NAME ${name} COMMAND ${name}_tests --gtest_brief=1)
  endif()
endfunction()
