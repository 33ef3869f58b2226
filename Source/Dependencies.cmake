# The libraries that every build needs. OptionalParts.cmake finds the others.
include(${CMAKE_CURRENT_LIST_DIR}/Mpi.cmake)
find_package(OpenMP REQUIRED)
find_package(Threads REQUIRED)
find_package(Boost 1.74 CONFIG REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(Protobuf REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(Highway REQUIRED IMPORTED_TARGET libhwy)
pkg_check_modules(OpenBlas REQUIRED IMPORTED_TARGET openblas)

# Debian's CMake package for oneDNN would also require the OpenCL SDK.
find_library(LOCKSTEP_ONEDNN_LIBRARY dnnl REQUIRED)
find_path(LOCKSTEP_ONEDNN_INCLUDE dnnl.hpp REQUIRED)
find_path(LOCKSTEP_RANDOM123_INCLUDE Random123/philox.h REQUIRED)
find_path(LOCKSTEP_FAST_FLOAT_INCLUDE fast_float/fast_float.h REQUIRED)
find_path(LOCKSTEP_XXHASH_INCLUDE xxhash.h REQUIRED)
