foreach(program Reference Allocations)
    add_executable(${program} ${program}.cpp)
    target_include_directories(${program} PRIVATE ..)
    target_link_libraries(${program} PRIVATE Lockstep::Lockstep Boost::unit_test_framework)
    target_compile_options(${program} PRIVATE -O0)
endforeach()
target_sources(Reference PRIVATE Embeddings.cpp Sequences.cpp SharedUpdates.cpp)

lockstep_test(NAME reference/no-launcher COMMAND Reference)
foreach(ranks 1 2)
    lockstep_test(NAME reference/mpi/${ranks} COMMAND ${mpiexec} ${ranks} $<TARGET_FILE:Reference> USES_MPI)
endforeach()

# Run the tests of the collectives (Contract) and of training (Reference) on every back end that needs no GPU.
set(fewCases --run_test=AShareFor*,AccumulationEquals*,ARestore*,ADistributed*,SparseEmbeddingsSend*,EachRank*)
set(contract $<TARGET_FILE:unit-tests> --run_test=Contract)
set(exact $<TARGET_FILE:unit-tests> --run_test=ExactRanks)
foreach(way mpi mpi-messages gloo gloo-messages serial)
    string(REPLACE "-messages" "" backend ${way})
    set(settings OMP_NUM_THREADS=1)
    if(way MATCHES "-messages")
        list(APPEND settings LOCKSTEP_SHARED_MEMORY=0)
    endif()
    if(backend STREQUAL mpi)
        list(APPEND settings USES_MPI)
    endif()
    set(three ${launch} backend=${backend} workers=3 --)
    lockstep_test(NAME contract/${way} COMMAND ${three} ${contract} ENVIRONMENT ${settings})
    if(NOT way STREQUAL serial) # unit/ExactTests runs on serial workers.
        lockstep_test(NAME exact/${way}/3 COMMAND ${three} ${exact} ENVIRONMENT ${settings})
    endif()
    set(cases "")
    # With more ranks than cores, every Gloo message waits for the scheduler, so only a few cases are run.
    if(way STREQUAL gloo-messages)
        set(cases ${fewCases})
    endif()
    lockstep_test(NAME reference/${way}/3 COMMAND ${three} $<TARGET_FILE:Reference> ${cases} ENVIRONMENT ${settings})
endforeach()
lockstep_test(NAME exact/mpi/2 COMMAND ${mpiexec} 2 ${exact} USES_MPI)
lockstep_test(NAME contract/alone COMMAND ${contract})
lockstep_test(NAME contract/serial/5 LABELS threads COMMAND ${launch} backend=serial workers=5 -- ${contract})
lockstep_test(NAME contract/serial/7 COMMAND ${launch} backend=serial workers=7 -- ${contract})
set(manyRanks $<TARGET_FILE:unit-tests> --run_test=ManyRanks)
foreach(workers 8 64 512)
    lockstep_test(NAME many-ranks/serial/${workers} ENVIRONMENT OMP_NUM_THREADS=1
        COMMAND ${launch} backend=serial workers=${workers} -- ${manyRanks})
endforeach()
lockstep_test(NAME many-ranks/gloo/8 ENVIRONMENT OMP_NUM_THREADS=1 LOCKSTEP_SHARED_MEMORY=0
    COMMAND ${launch} backend=gloo workers=8 -- ${manyRanks})
lockstep_test(NAME many-ranks/mpi/8 ENVIRONMENT OMP_NUM_THREADS=1 LOCKSTEP_SHARED_MEMORY=0 USES_MPI
    COMMAND ${mpiexec} 8 ${manyRanks}/Messages* --run_test=Contract/SumsAreInHostOrder)
lockstep_test(NAME reference/serial/64 ENVIRONMENT OMP_NUM_THREADS=1
    COMMAND ${launch} backend=serial workers=64 -- $<TARGET_FILE:Reference> ${fewCases})

# The ranks of these tests synchronize thousands of times. If another test ran alongside, they would wait for the
# scheduler each time.
get_property(tests DIRECTORY PROPERTY TESTS)
list(FILTER tests INCLUDE REGEX "^reference/(mpi|gloo).*/[23]$")
set_tests_properties(${tests} PROPERTIES PROCESSORS 3)

if(TARGET by-hand)
    lockstep_test(NAME by-hand COMMAND ${launch} workers=3 -- $<TARGET_FILE:by-hand>)
endif()

# The Allocations program replaces malloc, so it cannot run under the sanitizers, which do the same.
lockstep_test(NAME allocations/2-threads COMMAND Allocations ENVIRONMENT OMP_NUM_THREADS=2)
lockstep_test(NAME allocations/2-ranks COMMAND ${mpiexec} 2 $<TARGET_FILE:Allocations> USES_MPI)
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
    set_tests_properties(allocations/2-threads allocations/2-ranks PROPERTIES DISABLED ON)
endif()

set(MPI_CXX_SKIP_MPICXX ON)
add_executable(Scenarios Scenarios.cpp)
target_link_libraries(Scenarios PRIVATE Lockstep::Lockstep MPI::MPI_CXX)
target_compile_options(Scenarios PRIVATE -O0)
foreach(suite Starting Failing)
    string(TOLOWER ${suite} name)
    lockstep_test(NAME jobs/${name} USES_MPI
        COMMAND ${LOCKSTEP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/jobs.py ${suite} $<TARGET_FILE:Scenarios> ${mpiexec})
endforeach()
set(onHosts ${LOCKSTEP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/hosts.py)
set(programs $<TARGET_FILE:Scenarios> $<TARGET_FILE:unit-tests>)
lockstep_test(NAME jobs/two-hosts USES_MPI COMMAND ${onHosts} TwoHosts ${programs})
lockstep_test(NAME jobs/uneven-hosts USES_MPI COMMAND ${onHosts} UnevenHosts ${programs})
lockstep_test(NAME jobs/eight-hosts USES_MPI SLOW COMMAND ${onHosts} EightHosts ${programs})

add_executable(Sessions Sessions.cpp Faults.cpp)
target_link_libraries(Sessions PRIVATE Lockstep::Lockstep ${CMAKE_DL_LIBS})
target_compile_options(Sessions PRIVATE -O0)
foreach(suite Faults Resuming Memory Progress Events)
    string(TOLOWER ${suite} name)
    lockstep_test(NAME sessions/${name} USES_MPI ENVIRONMENT OMP_NUM_THREADS=1
        COMMAND ${LOCKSTEP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/sessions.py ${suite} $<TARGET_FILE:Sessions> ${mpiexec})
endforeach()
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize") # The sanitizers hold on to memory that has been freed.
    set_tests_properties(sessions/memory PROPERTIES DISABLED ON)
endif()
