foreach(program Reference Allocations)
    add_executable(${program} ${program}.cpp)
    target_include_directories(${program} PRIVATE ..)
    target_link_libraries(${program} PRIVATE Lockstep::Lockstep Boost::unit_test_framework)
    target_compile_options(${program} PRIVATE -O0)
endforeach()

lockstep_test(NAME reference/no-launcher COMMAND Reference)
foreach(ranks 1 2 3)
    lockstep_test(NAME reference/${ranks}-ranks COMMAND ${mpiexec} ${ranks} $<TARGET_FILE:Reference> USES_MPI)
    lockstep_test(NAME reference/${ranks}-ranks-over-mpi COMMAND ${mpiexec} ${ranks} $<TARGET_FILE:Reference> USES_MPI
        ENVIRONMENT LOCKSTEP_SHARED_MEMORY=0)
endforeach()

# It replaces malloc, as the sanitizers do.
lockstep_test(NAME allocations/2-threads COMMAND Allocations ENVIRONMENT OMP_NUM_THREADS=2)
lockstep_test(NAME allocations/2-ranks COMMAND ${mpiexec} 2 $<TARGET_FILE:Allocations> USES_MPI)
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
    set_tests_properties(allocations/2-threads allocations/2-ranks PROPERTIES DISABLED ON)
endif()

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)
add_executable(Scenarios Scenarios.cpp)
target_link_libraries(Scenarios PRIVATE Lockstep::Lockstep MPI::MPI_CXX)
target_compile_options(Scenarios PRIVATE -O0)
lockstep_test(NAME jobs USES_MPI
    COMMAND ${LOCKSTEP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/jobs.py $<TARGET_FILE:Scenarios> ${mpiexec})

add_executable(Sessions Sessions.cpp Faults.cpp)
target_link_libraries(Sessions PRIVATE Lockstep::Lockstep ${CMAKE_DL_LIBS})
target_compile_options(Sessions PRIVATE -O0)
foreach(suite Faults Resuming Progress Events)
    string(TOLOWER ${suite} name)
    lockstep_test(NAME sessions/${name} USES_MPI ENVIRONMENT OMP_NUM_THREADS=1
        COMMAND ${LOCKSTEP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/sessions.py ${suite} $<TARGET_FILE:Sessions> ${mpiexec})
endforeach()
