boxwright_layer(heads DEPENDS kernels)
