cmake_minimum_required(VERSION 3.25)
project(FashionMnist LANGUAGES CXX)

if(NOT TARGET Lockstep::Lockstep)
    find_package(Lockstep REQUIRED)
endif()

add_executable(fashion-mnist Train.cpp)
target_compile_features(fashion-mnist PRIVATE cxx_std_20)
target_link_libraries(fashion-mnist PRIVATE Lockstep::Lockstep)
