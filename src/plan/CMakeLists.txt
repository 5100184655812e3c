boxwright_layer(plan DEPENDS kernels interpret)
