cmake_minimum_required(VERSION 3.25)
project(Federated LANGUAGES CXX)

if(NOT TARGET Lockstep::Lockstep)
    find_package(Lockstep REQUIRED)
endif()

add_executable(federated Train.cpp)
target_compile_features(federated PRIVATE cxx_std_20)
target_link_libraries(federated PRIVATE Lockstep::Lockstep)
