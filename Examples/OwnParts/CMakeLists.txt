cmake_minimum_required(VERSION 3.25)
project(OwnParts LANGUAGES CXX)

if(NOT TARGET Lockstep::Lockstep)
    find_package(Lockstep REQUIRED)
endif()

add_executable(own-parts Train.cpp)
target_compile_features(own-parts PRIVATE cxx_std_20)
target_link_libraries(own-parts PRIVATE Lockstep::Lockstep)
