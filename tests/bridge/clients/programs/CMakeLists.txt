cmake_minimum_required(VERSION 3.21)
project(ktune_tests LANGUAGES C CXX)

set(client ${CMAKE_CURRENT_SOURCE_DIR}/../../../../bridge/c)
add_subdirectory(${client} ktune)

add_executable(scenarios scenarios.cpp)
target_link_libraries(scenarios PRIVATE ktune::ktune)

add_executable(decode decode.c)
target_include_directories(decode PRIVATE ${client}/src)
target_link_libraries(decode PRIVATE ktune::ktune)
