cmake_minimum_required(VERSION 3.25)
project(ByHand LANGUAGES CXX)

if(NOT TARGET Lockstep::Lockstep)
    find_package(Lockstep REQUIRED)
endif()

add_executable(by-hand Train.cpp)
target_compile_features(by-hand PRIVATE cxx_std_20)
target_link_libraries(by-hand PRIVATE Lockstep::Lockstep)
