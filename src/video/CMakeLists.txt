boxwright_layer(video DEPENDS image)
