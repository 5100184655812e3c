boxwright_layer(recognize DEPENDS formats recipe)
