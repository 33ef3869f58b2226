# Exported models are run in ONNX Runtime. Record and the suite OnnxExportTests write them, with our own results.
add_executable(Record Record.cpp)
target_compile_options(Record PRIVATE -O0)
target_link_libraries(Record PRIVATE Lockstep::Lockstep Boost::headers)

function(onnx_test name)
    cmake_parse_arguments(PARSE_ARGV 1 test "" "" ARGUMENTS)
    lockstep_test(NAME onnx/${name} ${test_UNPARSED_ARGUMENTS} ENVIRONMENT OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE=1
        COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/in_onnx_runtime.sh ${CMAKE_CURRENT_SOURCE_DIR}/${name}.py ${test_ARGUMENTS})
endfunction()

onnx_test(operators ARGUMENTS $<TARGET_FILE:unit-tests>)
if(TARGET lockstep_tool)
    set(programs $<TARGET_FILE:lockstep_tool> $<TARGET_FILE:Record>)
    onnx_test(convert USES_MPI ARGUMENTS ${programs} $<TARGET_FILE:lockstep_cntk>)
    if(LOCKSTEP_BUILD_EXAMPLES AND LOCKSTEP_HAS_IMAGES)
        onnx_test(examples SLOW USES_MPI ARGUMENTS ${programs} ${PROJECT_SOURCE_DIR}/Examples ${PROJECT_BINARY_DIR}/Examples)
    endif()
endif()
