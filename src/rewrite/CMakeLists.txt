boxwright_layer(rewrite DEPENDS interpret)
