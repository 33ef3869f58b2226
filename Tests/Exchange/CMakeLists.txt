# Files that go to the real CNTK 2.7 and come from it. The Python scripts run inside CNTK, and call these programs.
set(environment OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE=1
    TEST_CNTK=$<TARGET_FILE:lockstep_cntk> TEST_PROGRAMS=${CMAKE_CURRENT_BINARY_DIR})

foreach(program Replay Resume SaveModels)
    add_executable(${program} ${program}.cpp)
    target_include_directories(${program} PRIVATE ${PROJECT_SOURCE_DIR})
    target_compile_options(${program} PRIVATE -O0)
    target_link_libraries(${program} PRIVATE Lockstep::Lockstep)
endforeach()

foreach(suite models configs checkpoints onnx_layers random_graphs)
    lockstep_test(NAME exchange/${suite} USES_MPI ENVIRONMENT ${environment}
        COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/in_cntk.sh ${CMAKE_CURRENT_SOURCE_DIR}/${suite}.py)
endforeach()
