cmake_minimum_required(VERSION 3.25)
project(Images LANGUAGES CXX)

if(NOT TARGET Lockstep::Lockstep)
    find_package(Lockstep REQUIRED)
endif()
find_package(JPEG REQUIRED)
find_package(ZLIB REQUIRED)

add_executable(image-classifier Train.cpp)
target_compile_features(image-classifier PRIVATE cxx_std_20)
target_link_libraries(image-classifier PRIVATE Lockstep::Lockstep)

add_executable(write-jpegs WriteJpegs.cpp)
target_compile_features(write-jpegs PRIVATE cxx_std_20)
target_link_libraries(write-jpegs PRIVATE JPEG::JPEG ZLIB::ZLIB)
