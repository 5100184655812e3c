boxwright_layer(optimize DEPENDS formats rewrite)
