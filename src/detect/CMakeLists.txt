boxwright_layer(detect DEPENDS session recognize zoo)
