cmake_minimum_required(VERSION 3.25)
project(Lockstep VERSION 0.1.0 LANGUAGES CXX DESCRIPTION "CNTK's C++ API, with data-parallel training")

option(LOCKSTEP_CUDA "Build the CUDA module, if the headers of CUDA, cuDNN and NCCL are found" ON)
option(LOCKSTEP_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(LOCKSTEP_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(LOCKSTEP_INSTALL "Add the install rules" ${PROJECT_IS_TOP_LEVEL})

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)

# Without a build type, which is common under FetchContent, the kernels would be many times slower.
add_compile_options($<$<CONFIG:>:-O2> -Wall -Wextra -Wpedantic)

include(GNUInstallDirs)
add_subdirectory(Source)
if(LOCKSTEP_INSTALL)
    add_subdirectory(Source/Packaging)
endif()
if(LOCKSTEP_BUILD_EXAMPLES)
    add_subdirectory(Examples/FashionMnist)
    add_subdirectory(Examples/ResNet)
endif()
if(LOCKSTEP_BUILD_TESTS)
    enable_testing()
    add_subdirectory(Tests)
endif()
