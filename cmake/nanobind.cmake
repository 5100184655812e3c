find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
                                             ${SKBUILD_SABI_COMPONENT})
execute_process(
  COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT
  OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# An extension that exports only its entry point, so that nothing in it can be confused with the
# same template or library in torch, OpenCV or Pillow.
function(boxwright_extension name)
  nanobind_add_module(${name} STABLE_ABI NB_SUPPRESS_WARNINGS ${ARGN})
  file(CONFIGURE OUTPUT ${name}.map CONTENT "{ global: PyInit_${name}; local: *; };\n")
  target_link_options(${name} PRIVATE
                      "LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/${name}.map")
endfunction()
