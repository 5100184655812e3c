boxwright_layer(interpret DEPENDS ops)
