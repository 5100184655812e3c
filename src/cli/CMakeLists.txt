boxwright_layer(cli DEPENDS video detect evaluate optimize LIBRARIES nlohmann_json::nlohmann_json)

add_executable(boxwright_command main.cpp)
boxwright_compile_options(boxwright_command)
target_link_libraries(boxwright_command PRIVATE boxwright_cli CLI11::CLI11)
set_target_properties(boxwright_command PROPERTIES OUTPUT_NAME boxwright RUNTIME_OUTPUT_DIRECTORY
                                                                         ${PROJECT_BINARY_DIR})
