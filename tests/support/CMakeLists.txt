add_library(boxwright_test_support INTERFACE)
target_include_directories(boxwright_test_support INTERFACE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(boxwright_test_support INTERFACE GTest::gmock_main)
# Test bodies are not worth the optimizer's time.
target_compile_options(boxwright_test_support INTERFACE -O0)
