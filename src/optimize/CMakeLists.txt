boxwright_layer(optimize DEPENDS detect)
