boxwright_layer(functions DEPENDS kernels)
