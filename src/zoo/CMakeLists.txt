boxwright_layer(zoo DEPENDS core LIBRARIES PkgConfig::libmd)
