add_executable(benchmark train.cpp)
target_link_libraries(benchmark PRIVATE Lockstep::Lockstep)

add_executable(reading-benchmark EXCLUDE_FROM_ALL reading.cpp)
target_link_libraries(reading-benchmark PRIVATE Lockstep::Lockstep)

add_executable(speech-benchmark EXCLUDE_FROM_ALL speech.cpp)
target_link_libraries(speech-benchmark PRIVATE Lockstep::Lockstep)

add_executable(inference-benchmark EXCLUDE_FROM_ALL inference.cpp)
target_link_libraries(inference-benchmark PRIVATE Lockstep::Lockstep)

add_executable(fine-tune-benchmark EXCLUDE_FROM_ALL fine_tune.cpp)
target_link_libraries(fine-tune-benchmark PRIVATE Lockstep::Lockstep)

add_executable(onnx-export-benchmark EXCLUDE_FROM_ALL onnx_export.cpp)
target_link_libraries(onnx-export-benchmark PRIVATE Lockstep::Lockstep)

add_executable(embedding-benchmark embedding.cpp)
target_link_libraries(embedding-benchmark PRIVATE Lockstep::Lockstep)

add_executable(overlap-benchmark overlap.cpp)
target_link_libraries(overlap-benchmark PRIVATE Lockstep::Lockstep)

# This one times the internal collectives, so it links the library's object files.
if(LOCKSTEP_HAS_GLOO)
    add_executable(collectives-benchmark collectives.cpp)
    target_link_libraries(collectives-benchmark PRIVATE lockstep_objects lockstep_uses_GLOO MPI::MPI_CXX)
endif()

add_executable(lengths EXCLUDE_FROM_ALL lengths.cpp)
target_link_libraries(lengths PRIVATE Lockstep::Lockstep)

add_executable(fma-peak peak.cpp)
target_compile_options(fma-peak PRIVATE -O3 -ffp-contract=fast)

lockstep_test(NAME benchmark-report USES_MPI ENVIRONMENT PYTHONDONTWRITEBYTECODE=1
    COMMAND ${LOCKSTEP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/test_compare.py ${CMAKE_CURRENT_BINARY_DIR})

if(LOCKSTEP_HAS_IMAGES)
    add_executable(image-benchmark EXCLUDE_FROM_ALL images.cpp)
    target_link_libraries(image-benchmark PRIVATE Lockstep::Lockstep JPEG::JPEG)
endif()
