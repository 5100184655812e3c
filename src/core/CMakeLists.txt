boxwright_layer(core LIBRARIES fmt::fmt Threads::Threads)
target_compile_definitions(boxwright_core PRIVATE BOXWRIGHT_VERSION="${PROJECT_VERSION}")
