boxwright_layer(kernels DEPENDS core LIBRARIES boxwright_highway)
