set(environment OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE=1
    TEST_CNTK=$<TARGET_FILE:lockstep_cntk> TEST_LOCKSTEP=$<TARGET_FILE:lockstep_tool>)

file(GLOB cases RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/Cases CONFIGURE_DEPENDS Cases/*)
foreach(case IN LISTS cases)
    lockstep_test(NAME brainscript/case/${case} USES_MPI ENVIRONMENT ${environment}
        COMMAND ${LOCKSTEP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/recorded.py ${case} ${mpiexec})
endforeach()

foreach(suite configs training restarts actions parallel)
    lockstep_test(NAME brainscript/${suite} USES_MPI ENVIRONMENT ${environment}
        COMMAND ${LOCKSTEP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/${suite}.py)
endforeach()

if(TARGET simulated-gpu)
    lockstep_test(NAME brainscript/devices LABELS cuda
        ENVIRONMENT ${environment} SIMULATED_GPUS=2 LOCKSTEP_GPU_MODULE=$<TARGET_FILE:simulated-gpu>
            LOCKSTEP_KERNEL_CACHE=${CMAKE_CURRENT_BINARY_DIR}/kernels
        COMMAND ${LOCKSTEP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/devices.py)
endif()
