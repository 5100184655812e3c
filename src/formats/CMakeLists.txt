boxwright_layer(formats DEPENDS graph)
target_include_directories(boxwright_formats SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
