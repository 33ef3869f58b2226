add_executable(Trainee Trainee.cpp)
target_include_directories(Trainee PRIVATE ..)
target_link_libraries(Trainee PRIVATE Lockstep::Lockstep)
target_compile_options(Trainee PRIVATE -O0)

foreach(suite Keys Processes Hosts Training Check Torchrun)
    string(TOLOWER ${suite} name)
    lockstep_test(NAME launcher/${name} USES_MPI ENVIRONMENT OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE=1
        COMMAND ${LOCKSTEP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/launcher.py ${suite}
            $<TARGET_FILE:lockstep_tool> $<TARGET_FILE:Trainee>)
endforeach()
