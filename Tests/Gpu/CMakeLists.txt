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
set(images $<TARGET_FILE:unit-tests> --run_test=GpuImages)
lockstep_test(NAME gpu/images LABELS gpu ENVIRONMENT ${real} COMMAND require-gpu ${images})
set(mixed $<TARGET_FILE:unit-tests> --run_test=MixedPrecisionTests --log_level=test_suite)
lockstep_test(NAME gpu/mixed-precision LABELS gpu ENVIRONMENT ${real} COMMAND require-gpu ${mixed})
lockstep_test(NAME gpu/training LABELS gpu ENVIRONMENT ${real} COMMAND require-gpu $<TARGET_FILE:GpuTraining>)
# The ranks pretend to be on two hosts, so that NCCL is used even if they share one GPU.
lockstep_test(NAME gpu/reference/2-ranks LABELS gpu ENVIRONMENT ${real} NCCL_SOCKET_IFNAME=lo USES_MPI
    COMMAND require-gpu ${mpiexec} 1 env NCCL_HOSTID=first $<TARGET_FILE:Reference>
        : -n 1 env NCCL_HOSTID=second $<TARGET_FILE:Reference>)

lockstep_test(NAME gpu/learners/2-ranks LABELS gpu ENVIRONMENT ${real} USES_MPI
    COMMAND require-gpu ${mpiexec} 2 $<TARGET_FILE:GpuTraining> --run_test=AnyGpu/Quantized*,Inexact*)
lockstep_test(NAME gpu/contract LABELS gpu ENVIRONMENT ${real} NCCL_SOCKET_IFNAME=lo USES_MPI
    COMMAND require-gpu ${mpiexec} 1 env NCCL_HOSTID=first $<TARGET_FILE:unit-tests> --run_test=Contract
        : -n 1 env NCCL_HOSTID=second $<TARGET_FILE:unit-tests> --run_test=Contract)
lockstep_test(NAME gpu/exact LABELS gpu ENVIRONMENT ${real} NCCL_SOCKET_IFNAME=lo USES_MPI
    COMMAND require-gpu ${mpiexec} 1 env NCCL_HOSTID=first $<TARGET_FILE:unit-tests> --run_test=ExactRanks
        : -n 1 env NCCL_HOSTID=second $<TARGET_FILE:unit-tests> --run_test=ExactRanks)

# The sanitizers cannot follow the fibers that simulate the threads of a block.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
    return()
endif()

if(NOT TARGET lockstep_cuda)
    foreach(name stand-ins launches compiles module bundle)
        lockstep_test(NAME cuda/${name} LABELS cuda COMMAND sh -c "echo skipped: built without CUDA && exit 77")
    endforeach()
    return()
endif()

add_subdirectory(StandIns)

# The environment in which the CUDA module loads the stand-ins. Other folders' tests use it too.
set(standIns ${real} LD_LIBRARY_PATH=$<TARGET_FILE_DIR:stand-in-cuda>)
set(standIns ${standIns} PARENT_SCOPE)

# The setting with which the stand-ins pass kernels and descriptors on to NVIDIA's own libraries.
find_library(LOCKSTEP_NVRTC_LIBRARY NAMES nvrtc libnvrtc.so.13 libnvrtc.so.12
    HINTS ${LOCKSTEP_INCLUDE_nvrtc_h}/.. PATH_SUFFIXES lib64 lib)
cmake_path(GET LOCKSTEP_NVRTC_LIBRARY PARENT_PATH nvidiaLibraries)
set(checked STANDIN_REAL=${nvidiaLibraries})

# stand_in_test(NAME ...) adds cuda/stand-ins/NAME. The other arguments are those of lockstep_test.
function(stand_in_test name)
    lockstep_test(NAME cuda/stand-ins/${name} LABELS cuda ENVIRONMENT ${standIns} ${ARGN})
endfunction()

add_executable(StandInRules StandInRules.cpp)
target_link_libraries(StandInRules PRIVATE stand-in-cuda stand-in-cublas stand-in-nccl Boost::unit_test_framework)
target_compile_options(StandInRules PRIVATE -O0)
stand_in_test(rules STANDIN_TOLERANT=1 STANDIN_GPUS=2 COMMAND StandInRules)

stand_in_test(operators COMMAND ${table} --run_test=!GpuKernels/PastTwoToThe31)
stand_in_test(past-2-to-the-31 STANDIN_LAST_BLOCK=1 COMMAND ${table}/PastTwoToThe31)
stand_in_test(images ${checked} COMMAND ${images})
stand_in_test(images/tf32 LOCKSTEP_TF32=1 COMMAND ${images}/Unusual*)
stand_in_test(images/no-engine STANDIN_NO_ENGINE=plan ${checked} COMMAND ${images})
stand_in_test(images/refused-late STANDIN_NO_ENGINE=run COMMAND ${images})
stand_in_test(training STANDIN_GPUS=2 COMMAND GpuTraining)
stand_in_test(data-parallel COMMAND unit-tests --run_test=DataParallelTests/Large*,CompressionHalves*,ANonFinite*)
stand_in_test(whole-minibatch COMMAND unit-tests --run_test=WholeMinibatchTests/EachKindOfExchange,*Normalization*,StatisticsStay*)
stand_in_test(sparse COMMAND unit-tests --run_test=SparseTests/Products*,OneHot*,SgdTouches*)
stand_in_test(mixed-precision ${checked} COMMAND ${mixed})
stand_in_test(mixed-precision/too-old STANDIN_GENERATION=7 COMMAND unit-tests --run_test=MixedPrecisionTests/TheSwitch*)
stand_in_test(steady-step COMMAND GpuTraining --run_test=StandIns/ASteady*)
stand_in_test(transfers STANDIN_GPUS=3 COMMAND GpuTraining --run_test=StandIns/NoDetour*)
stand_in_test(overlap STANDIN_GPUS=2 USES_MPI COMMAND ${mpiexec} 2 $<TARGET_FILE:GpuTraining> --run_test=StandIns/Buckets*)
stand_in_test(reference/2-ranks STANDIN_GPUS=2 USES_MPI
    COMMAND ${mpiexec} 2 $<TARGET_FILE:Reference> --run_test=UnevenShares,EmptyShares,SeveralBuckets,TwoLearners*,Accumulation*,Averaging*,ADistributed*,Synchronized*,SparseEmbeddingsTrain*,*Truncated*)
stand_in_test(learners/2-ranks STANDIN_GPUS=2 ${checked} USES_MPI
    COMMAND ${mpiexec} 2 $<TARGET_FILE:GpuTraining> --run_test=AnyGpu/Quantized*,Inexact*)
foreach(backend nccl mpi)
    stand_in_test(contract/${backend} STANDIN_GPUS=3 USES_MPI
        COMMAND ${launch} backend=${backend} workers=3 -- $<TARGET_FILE:unit-tests> --run_test=Contract)
endforeach()
stand_in_test(exact/nccl STANDIN_GPUS=3 USES_MPI
    COMMAND ${launch} backend=nccl workers=3 -- $<TARGET_FILE:unit-tests> --run_test=ExactRanks)
stand_in_test(exact/serial COMMAND unit-tests --run_test=ExactTests/AReader*,Fetched*,TheEnvironment*)
set(manyRanks $<TARGET_FILE:unit-tests> --run_test=ManyRanks)
stand_in_test(many-ranks/nccl STANDIN_GPUS=8 LOCKSTEP_SHARED_MEMORY=0 COMMAND ${launch} backend=nccl workers=8 -- ${manyRanks})
stand_in_test(many-ranks/staged COMMAND ${launch} backend=serial workers=64 -- ${manyRanks})
stand_in_test(jobs USES_MPI
    COMMAND ${LOCKSTEP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/stand_in_jobs.py $<TARGET_FILE:GpuTraining> $<TARGET_FILE:Scenarios> ${mpiexec})
if(TARGET fashion-mnist)
    stand_in_test(demo USES_MPI
        COMMAND ${LOCKSTEP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/demo.py $<TARGET_FILE:fashion-mnist> ${mpiexec})
endif()

add_executable(Launches Launches.cpp)
target_include_directories(Launches PRIVATE ..)
target_link_libraries(Launches PRIVATE Lockstep::Lockstep Boost::unit_test_framework ${CMAKE_DL_LIBS})
target_compile_options(Launches PRIVATE -O0)
lockstep_test(NAME cuda/launches LABELS cuda ENVIRONMENT ${standIns} STANDIN_NO_WORK=1 COMMAND Launches)

lockstep_test(NAME cuda/compiles LABELS cuda ENVIRONMENT ${standIns} ${checked} TIMEOUT 900 SLOW
    COMMAND ${table} --run_test=!GpuKernels/PastTwoToThe31)

add_executable(CudaModule CudaModule.cpp CudnnEngines.cpp)
target_include_directories(CudaModule PRIVATE ..)
target_link_libraries(CudaModule PRIVATE lockstep_cuda_objects Lockstep::Lockstep Boost::unit_test_framework)
lockstep_test(NAME cuda/engines LABELS cuda COMMAND CudaModule --run_test=CudnnEngines)
target_compile_definitions(CudaModule PRIVATE LOCKSTEP_SAMPLES="${CMAKE_CURRENT_SOURCE_DIR}/Samples"
    LOCKSTEP_STUB_DRIVER="${nvidiaLibraries}/stubs/libcuda.so")
target_compile_options(CudaModule PRIVATE -O0)
lockstep_test(NAME cuda/module LABELS cuda COMMAND CudaModule)
stand_in_test(calls COMMAND CudaModule --run_test=Calls)

# Without the linker's cache, NVRTC is found only through CUDA_HOME, and cannot find its builtins library by itself.
lockstep_test(NAME cuda/module/cuda-home LABELS cuda ENVIRONMENT CUDA_HOME=${nvidiaLibraries}/.. LD_LIBRARY_PATH=
    COMMAND sh -c [[exec "$(ldd "$0" | grep -o '/[^ ]*/ld-[^ ]*')" --inhibit-cache "$0"]] $<TARGET_FILE:CudaModule>)

lockstep_test(NAME cuda/bundle LABELS cuda COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/bundle.sh ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
