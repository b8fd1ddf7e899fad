# cmake -S examples/cpp -B build && cmake --build build
cmake_minimum_required(VERSION 3.21)
project(ktune_examples LANGUAGES C CXX)

find_package(ktune 0.1 QUIET)
if(NOT ktune_FOUND)
    add_subdirectory(../../bridge/c ktune)
endif()

foreach(source opencl_job.cpp online_heat.cpp ask_tell.c)
    cmake_path(GET source STEM name)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE ktune::ktune)
endforeach()
