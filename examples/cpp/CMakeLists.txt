# cmake -S examples/cpp -B build/examples && cmake --build build/examples
cmake_minimum_required(VERSION 3.21)
project(ktune_examples LANGUAGES C CXX)

add_subdirectory(../../bridge/c ktune) # Once it is installed: find_package(ktune 0.1 REQUIRED)

foreach(source opencl_job.cpp online_heat.cpp ask_tell.c)
    cmake_path(GET source STEM name)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE ktune::ktune)
endforeach()
