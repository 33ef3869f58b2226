get_target_property(includes lockstep_uses_CUDA INTERFACE_INCLUDE_DIRECTORIES)

file(GLOB sources CONFIGURE_DEPENDS ../Backends/Cuda/*.cpp ../Collectives/Nccl/*.cpp)
add_library(lockstep_cuda_objects OBJECT ${sources})
target_include_directories(lockstep_cuda_objects PUBLIC .. ../../Include)
target_include_directories(lockstep_cuda_objects SYSTEM PUBLIC ${includes} ${LOCKSTEP_XXHASH_INCLUDE})
target_link_libraries(lockstep_cuda_objects PUBLIC fmt::fmt ${CMAKE_DL_LIBS})
target_compile_options(lockstep_cuda_objects PRIVATE -Wconversion)
set_target_properties(lockstep_cuda_objects PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)

add_library(lockstep_cuda MODULE CudaModule.cpp)
target_link_libraries(lockstep_cuda PRIVATE lockstep_cuda_objects)
target_link_options(lockstep_cuda PRIVATE LINKER:--no-undefined)
set_target_properties(lockstep_cuda PROPERTIES
    PREFIX "" OUTPUT_NAME ${cudaModule} LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/..)
add_dependencies(lockstep lockstep_cuda)
