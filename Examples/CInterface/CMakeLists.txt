cmake_minimum_required(VERSION 3.25)
project(CInterface LANGUAGES C)

if(NOT TARGET Lockstep::Lockstep)
    find_package(Lockstep REQUIRED)
endif()

add_executable(evaluate Evaluate.c)
target_link_libraries(evaluate PRIVATE Lockstep::Lockstep)
