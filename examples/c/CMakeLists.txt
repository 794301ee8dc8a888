# aclnn toolkit ~/cann && source ~/cann/set_env.sh
# cmake -S examples/c -B build && cmake --build build && build/lookup
cmake_minimum_required(VERSION 3.14)
project(lookup C)

find_package(aclnn REQUIRED)
add_executable(lookup lookup.c)
target_link_libraries(lookup PRIVATE aclnn::aclnn)
