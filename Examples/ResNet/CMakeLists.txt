cmake_minimum_required(VERSION 3.25)
project(ResNet LANGUAGES CXX)

if(NOT TARGET Lockstep::Lockstep)
    find_package(Lockstep REQUIRED)
endif()

add_executable(resnet Train.cpp)
target_compile_features(resnet PRIVATE cxx_std_20)
target_link_libraries(resnet PRIVATE Lockstep::Lockstep)
