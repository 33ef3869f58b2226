cmake_minimum_required(VERSION 3.25)
project(FineTune LANGUAGES CXX)

if(NOT TARGET Lockstep::Lockstep)
    find_package(Lockstep REQUIRED)
endif()

add_executable(fine-tune FineTune.cpp)
target_compile_features(fine-tune PRIVATE cxx_std_20)
target_link_libraries(fine-tune PRIVATE Lockstep::Lockstep)
