boxwright_layer(ops DEPENDS graph heads)
