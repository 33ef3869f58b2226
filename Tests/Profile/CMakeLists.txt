add_executable(Profiled Profiled.cpp)
target_include_directories(Profiled PRIVATE ..)
target_link_libraries(Profiled PRIVATE Lockstep::Lockstep)
target_compile_options(Profiled PRIVATE -O0)

set(profiles ${LOCKSTEP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/profiles.py $<TARGET_FILE:lockstep_tool> $<TARGET_FILE:Profiled>)
lockstep_test(NAME profile/cpu USES_MPI ENVIRONMENT OMP_NUM_THREADS=1 COMMAND ${profiles} Profiles)
if(TARGET simulated-gpu)
    lockstep_test(NAME profile/simulated-gpu LABELS cuda COMMAND ${profiles} OnGpu ENVIRONMENT
        LOCKSTEP_GPU_MODULE=$<TARGET_FILE:simulated-gpu> LOCKSTEP_KERNEL_CACHE=${CMAKE_CURRENT_BINARY_DIR}/../Gpu/kernels)
endif()
