boxwright_layer(session DEPENDS formats rewrite plan)
