# A user's project, which tests/python/test_packages.py builds.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(BOXWRIGHT_SOURCE)
  add_subdirectory(${BOXWRIGHT_SOURCE} boxwright EXCLUDE_FROM_ALL)
else()
  find_package(boxwright ${WANTED_VERSION} REQUIRED)
endif()

add_executable(consumer consumer.cpp public_interface.cpp)
target_compile_options(consumer PRIVATE -Wall -Wextra -Werror)
target_link_libraries(consumer PRIVATE boxwright::boxwright)
