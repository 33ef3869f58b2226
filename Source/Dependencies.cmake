# The libraries that every build needs. OptionalParts.cmake finds the others.

# conda's compiler has a C library of its own, so it must link only the libraries of its environment.
cmake_path(GET CMAKE_CXX_COMPILER PARENT_PATH besideCompiler)
cmake_path(GET besideCompiler PARENT_PATH compilerPrefix)
if(EXISTS "${compilerPrefix}/conda-meta")
    list(APPEND CMAKE_PREFIX_PATH ${compilerPrefix})
    list(APPEND CMAKE_IGNORE_PREFIX_PATH / /usr /usr/local)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/Mpi.cmake)
find_package(OpenMP REQUIRED)
find_package(Threads REQUIRED)
find_package(Boost 1.74 CONFIG REQUIRED)
find_package(fmt 9 REQUIRED)
# <fmt/core.h> compiles faster than <fmt/format.h> in older releases, but now declares fmt::format only on request.
if(fmt_VERSION VERSION_GREATER_EQUAL 12)
    target_compile_definitions(fmt::fmt INTERFACE FMT_DEPRECATED_HEAVY_CORE)
endif()
# Only protobuf's own CMake package knows which parts of Abseil a newer release needs. Debian's protobuf has none.
set(protobuf_MODULE_COMPATIBLE ON CACHE BOOL "Define protobuf_generate_cpp")
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
    find_package(Protobuf REQUIRED)
endif()
find_package(PkgConfig REQUIRED)
pkg_check_modules(Highway REQUIRED IMPORTED_TARGET libhwy)
pkg_check_modules(OpenBlas REQUIRED IMPORTED_TARGET openblas)

# Debian's CMake package for oneDNN would also require the OpenCL SDK.
find_library(LOCKSTEP_ONEDNN_LIBRARY dnnl REQUIRED)
find_path(LOCKSTEP_ONEDNN_INCLUDE dnnl.hpp REQUIRED)
find_path(LOCKSTEP_FAST_FLOAT_INCLUDE fast_float/fast_float.h REQUIRED)
find_path(LOCKSTEP_XXHASH_INCLUDE xxhash.h REQUIRED)
