# The build needs only NVIDIA's headers, because kernels are compiled and libraries are loaded at run time.
set(includes "")
foreach(header cuda.h cublas_v2.h nvrtc.h cudnn.h nccl.h xxhash.h)
    string(MAKE_C_IDENTIFIER LOCKSTEP_INCLUDE_${header} folder)
    find_path(${folder} ${header} HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES include)
    if(NOT ${folder})
        # Having no CUDA at all is normal, but a toolkit that lacks one header is probably a mistake, and gets a
        # warning.
        set(level WARNING)
        if(header STREQUAL cuda.h)
            set(level STATUS)
        endif()
        message(${level} "Lockstep is built without CUDA, because ${header} was not found")
        return()
    endif()
    list(APPEND includes ${${folder}})
endforeach()

file(GLOB sources CONFIGURE_DEPENDS ../Backends/Cuda/*.cpp ../Collectives/Nccl/*.cpp)
add_library(lockstep_cuda_objects OBJECT ${sources})
target_include_directories(lockstep_cuda_objects PUBLIC .. ../../Include)
target_include_directories(lockstep_cuda_objects SYSTEM PUBLIC ${includes})
target_link_libraries(lockstep_cuda_objects PUBLIC fmt::fmt ${CMAKE_DL_LIBS})
target_compile_options(lockstep_cuda_objects PRIVATE -Wconversion)
set_target_properties(lockstep_cuda_objects PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)

add_library(lockstep_cuda MODULE CudaModule.cpp)
target_link_libraries(lockstep_cuda PRIVATE lockstep_cuda_objects)
target_link_options(lockstep_cuda PRIVATE LINKER:--no-undefined)
set_target_properties(lockstep_cuda PROPERTIES
    PREFIX "" OUTPUT_NAME ${cudaModule} LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/..)
add_dependencies(lockstep lockstep_cuda)
