boxwright_layer(heads DEPENDS core)
