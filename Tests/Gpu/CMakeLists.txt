# Tests labelled `gpu` need a GPU, and are skipped if there is none. Tests labelled `cuda` check the GPU code without a
# GPU.
add_executable(require-gpu RequireGpu.cpp)
target_link_libraries(require-gpu PRIVATE Lockstep::Lockstep)

add_executable(GpuTraining Training.cpp)
target_include_directories(GpuTraining PRIVATE ..)
target_link_libraries(GpuTraining PRIVATE Lockstep::Lockstep Boost::unit_test_framework ${CMAKE_DL_LIBS})
target_compile_options(GpuTraining PRIVATE -O0)

set(cache LOCKSTEP_KERNEL_CACHE=${CMAKE_CURRENT_BINARY_DIR}/kernels)
set(table $<TARGET_FILE:unit-tests> --run_test=GpuKernels)
set(real ${cache})
if(TARGET lockstep_cuda)
    list(APPEND real LOCKSTEP_GPU_MODULE=$<TARGET_FILE:lockstep_cuda>)
endif()
lockstep_test(NAME gpu/operators LABELS gpu ENVIRONMENT ${real} TIMEOUT 900 COMMAND require-gpu ${table})
set(mixed $<TARGET_FILE:unit-tests> --run_test=MixedPrecisionTests --log_level=test_suite)
lockstep_test(NAME gpu/mixed-precision LABELS gpu ENVIRONMENT ${real} COMMAND require-gpu ${mixed})
lockstep_test(NAME gpu/training LABELS gpu ENVIRONMENT ${real} COMMAND require-gpu $<TARGET_FILE:GpuTraining>)
# The ranks pretend to be on two hosts, so that NCCL is used even if they share one GPU.
lockstep_test(NAME gpu/reference/2-ranks LABELS gpu ENVIRONMENT ${real} NCCL_SOCKET_IFNAME=lo USES_MPI
    COMMAND require-gpu ${mpiexec} 1 -x NCCL_HOSTID=first $<TARGET_FILE:Reference>
        : -n 1 -x NCCL_HOSTID=second $<TARGET_FILE:Reference>)

lockstep_test(NAME gpu/learners/2-ranks LABELS gpu ENVIRONMENT ${real} USES_MPI
    COMMAND require-gpu ${mpiexec} 2 $<TARGET_FILE:GpuTraining> --run_test=AnyGpu/Quantized*,Inexact*)
lockstep_test(NAME gpu/contract LABELS gpu ENVIRONMENT ${real} NCCL_SOCKET_IFNAME=lo USES_MPI
    COMMAND require-gpu ${mpiexec} 1 -x NCCL_HOSTID=first $<TARGET_FILE:unit-tests> --run_test=Contract
        : -n 1 -x NCCL_HOSTID=second $<TARGET_FILE:unit-tests> --run_test=Contract)

# The sanitizers cannot follow the fibers that simulate the threads of a block.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
    return()
endif()

find_package(Boost 1.74 CONFIG REQUIRED COMPONENTS context)
add_library(simulated-gpu MODULE Simulated/HostKernel.cpp Simulated/Libraries.cpp Simulated/Module.cpp)
target_link_libraries(simulated-gpu PRIVATE lockstep_objects Boost::context)
target_compile_definitions(simulated-gpu PRIVATE LOCKSTEP_HOST_COMPILER="${CMAKE_CXX_COMPILER}")
target_compile_options(simulated-gpu PRIVATE -O1)
target_link_options(simulated-gpu PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/Simulated/exports.map)

set(simulated ${cache} LOCKSTEP_GPU_MODULE=$<TARGET_FILE:simulated-gpu>)
lockstep_test(NAME cuda/operators LABELS cuda ENVIRONMENT ${simulated}
    COMMAND ${table} --run_test=!GpuKernels/PastTwoToThe31)
lockstep_test(NAME cuda/past-2-to-the-31 LABELS cuda ENVIRONMENT ${simulated} SIMULATED_LAST_BLOCK=1 COMMAND ${table}/PastTwoToThe31)
lockstep_test(NAME cuda/training LABELS cuda ENVIRONMENT ${simulated} SIMULATED_GPUS=2 COMMAND GpuTraining)
lockstep_test(NAME cuda/data-parallel LABELS cuda ENVIRONMENT ${simulated}
    COMMAND unit-tests --run_test=DataParallelTests/Large*,CompressionHalves*,ANonFinite*)
lockstep_test(NAME cuda/whole-minibatch LABELS cuda ENVIRONMENT ${simulated}
    COMMAND unit-tests --run_test=WholeMinibatchTests/EachKindOfExchange)
lockstep_test(NAME cuda/sparse LABELS cuda ENVIRONMENT ${simulated}
    COMMAND unit-tests --run_test=SparseTests/Products*,OneHot*,SgdTouches*)
lockstep_test(NAME cuda/mixed-precision LABELS cuda ENVIRONMENT ${simulated} COMMAND ${mixed})
lockstep_test(NAME cuda/mixed-precision/too-old LABELS cuda ENVIRONMENT ${simulated} SIMULATED_GENERATION=7
    COMMAND unit-tests --run_test=MixedPrecisionTests/TheSwitch*)
lockstep_test(NAME cuda/steady-step LABELS cuda ENVIRONMENT ${simulated} COMMAND GpuTraining --run_test=Simulated/ASteady*)
lockstep_test(NAME cuda/overlap LABELS cuda ENVIRONMENT ${simulated} SIMULATED_GPUS=2 USES_MPI
    COMMAND ${mpiexec} 2 $<TARGET_FILE:GpuTraining> --run_test=Simulated/Buckets*)
lockstep_test(NAME cuda/reference/2-ranks LABELS cuda ENVIRONMENT ${simulated} SIMULATED_GPUS=2 USES_MPI
    COMMAND ${mpiexec} 2 $<TARGET_FILE:Reference> --run_test=TwoLearners*,Accumulation*,Averaging*,ADistributed*,Synchronized*,SparseEmbeddingsTrain*,*Truncated*)
lockstep_test(NAME cuda/learners/2-ranks LABELS cuda ENVIRONMENT ${simulated} SIMULATED_GPUS=2 USES_MPI
    COMMAND ${mpiexec} 2 $<TARGET_FILE:GpuTraining> --run_test=AnyGpu/Quantized*,Inexact*)
foreach(backend nccl mpi)
    lockstep_test(NAME cuda/contract/${backend} LABELS cuda ENVIRONMENT ${simulated} SIMULATED_GPUS=3 USES_MPI
        COMMAND ${launch} backend=${backend} workers=3 -- $<TARGET_FILE:unit-tests> --run_test=Contract)
endforeach()
lockstep_test(NAME cuda/jobs LABELS cuda ENVIRONMENT ${simulated} USES_MPI
    COMMAND ${LOCKSTEP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/simulated_jobs.py $<TARGET_FILE:GpuTraining> $<TARGET_FILE:Scenarios> ${mpiexec})

if(NOT TARGET lockstep_cuda)
    foreach(name compiles module bundle)
        lockstep_test(NAME cuda/${name} LABELS cuda COMMAND sh -c "echo skipped: built without CUDA && exit 77")
    endforeach()
    return()
endif()

target_link_libraries(simulated-gpu PRIVATE lockstep_cuda_objects)
target_compile_definitions(simulated-gpu PRIVATE LOCKSTEP_HAS_CUDA)
lockstep_test(NAME cuda/compiles LABELS cuda ENVIRONMENT ${simulated} SIMULATED_CHECK_CUDA=1 TIMEOUT 900 SLOW
    COMMAND ${table} --run_test=!GpuKernels/PastTwoToThe31)
set_property(TEST cuda/learners/2-ranks cuda/mixed-precision APPEND PROPERTY ENVIRONMENT SIMULATED_CHECK_CUDA=1)

add_executable(CudaModule CudaModule.cpp)
target_include_directories(CudaModule PRIVATE ..)
target_link_libraries(CudaModule PRIVATE lockstep_cuda_objects Lockstep::Lockstep Boost::unit_test_framework)
target_compile_definitions(CudaModule PRIVATE LOCKSTEP_SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/Samples")
target_compile_options(CudaModule PRIVATE -O0)
lockstep_test(NAME cuda/module LABELS cuda COMMAND CudaModule)

lockstep_test(NAME cuda/bundle LABELS cuda COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/bundle.sh ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
