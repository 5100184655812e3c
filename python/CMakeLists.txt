find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(
  COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT
  OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
nanobind_add_module(_native NB_SUPPRESS_WARNINGS ${sources})
boxwright_compile_options(_native)
target_link_libraries(_native PRIVATE boxwright::boxwright)

# The build folder holds an importable package, whose Python files link back to the sources.
set(package ${CMAKE_CURRENT_BINARY_DIR}/boxwright)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB files CONFIGURE_DEPENDS boxwright/*.py boxwright/*.pyi boxwright/py.typed)
foreach(file IN LISTS files)
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS _native LIBRARY DESTINATION boxwright)
  install(TARGETS boxwright_command RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
endif()
