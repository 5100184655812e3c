boxwright_layer(detect DEPENDS session recipe zoo)
