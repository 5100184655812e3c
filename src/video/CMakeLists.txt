boxwright_layer(video DEPENDS core)
