boxwright_layer(graph DEPENDS core)
