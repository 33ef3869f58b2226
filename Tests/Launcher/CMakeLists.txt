add_executable(Trainee Trainee.cpp)
target_include_directories(Trainee PRIVATE ..)
target_link_libraries(Trainee PRIVATE Lockstep::Lockstep)
target_compile_options(Trainee PRIVATE -O0)

function(launcher_test suite)
    string(REGEX REPLACE "(.)([A-Z])" "\\1-\\2" name ${suite})
    string(TOLOWER ${name} name)
    lockstep_test(NAME launcher/${name} USES_MPI ${ARGN} ENVIRONMENT OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE=1
        COMMAND ${LOCKSTEP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/launcher.py ${suite}
            $<TARGET_FILE:lockstep_tool> $<TARGET_FILE:Trainee>)
endfunction()

foreach(suite Keys Processes Hosts Training Check Elastic Torchrun RayMistakes GlobusMistakes)
    launcher_test(${suite})
endforeach()
if(LOCKSTEP_MPI STREQUAL mpich)
    launcher_test(MpichHosts)
endif()
foreach(suite ElasticProof TorchrunProof Ray RayLosses Globus)
    launcher_test(${suite} SLOW TIMEOUT 900)
endforeach()
