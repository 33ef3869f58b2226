# Tests of the ONNX importer.
set(cases true)
if(LOCKSTEP_HAS_ONNX)
    add_executable(onnx-cases Cases.cpp)
    target_compile_options(onnx-cases PRIVATE -O0)
    target_link_libraries(onnx-cases PRIVATE Lockstep::Lockstep lockstep_uses_ONNX protobuf::libprotobuf)
    set(cases $<TARGET_FILE:onnx-cases>)
endif()
set(here ${CMAKE_CURRENT_SOURCE_DIR})
foreach(suite samples debian)
    lockstep_test(NAME onnx-import/${suite} ENVIRONMENT OMP_NUM_THREADS=1
        COMMAND ${LOCKSTEP_PYTHON} ${here}/cases.py ${cases} ${suite})
endforeach()
lockstep_test(NAME onnx-import/newest SLOW ENVIRONMENT OMP_NUM_THREADS=1
    COMMAND ${LOCKSTEP_PYTHON} ${here}/cases.py ${cases} newest)

add_executable(onnx-round-trip RoundTrip.cpp)
target_compile_options(onnx-round-trip PRIVATE -O0)
target_link_libraries(onnx-round-trip PRIVATE Lockstep::Lockstep)
lockstep_test(NAME onnx-import/round-trip ENVIRONMENT OMP_NUM_THREADS=1 COMMAND onnx-round-trip)

if(TARGET lockstep_tool)
    lockstep_test(NAME onnx-import/files COMMAND ${LOCKSTEP_PYTHON} ${here}/files.py $<TARGET_FILE:lockstep_tool>)
endif()
if(TARGET fine-tune)
    lockstep_test(NAME onnx-import/fine-tune USES_MPI SLOW ENVIRONMENT OMP_NUM_THREADS=1
        COMMAND ${LOCKSTEP_PYTHON} ${here}/fine_tune.py ${PROJECT_SOURCE_DIR}/Examples/FineTune/export.py
            $<TARGET_FILE:write-jpegs> $<TARGET_FILE:fine-tune> ${mpiexec})
endif()
