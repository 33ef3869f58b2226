find_package(Boost 1.74 CONFIG REQUIRED COMPONENTS unit_test_framework)
find_program(LOCKSTEP_PYTHON python3 REQUIRED)
find_program(LOCKSTEP_MPIEXEC mpiexec REQUIRED)

# The command for mpiexec, to be followed by the rank count. It works as root and with more ranks than cores, stays on
# loopback, and has a timeout.
set(mpiexec ${LOCKSTEP_MPIEXEC} --allow-run-as-root --oversubscribe --bind-to none --timeout 240
    --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo -n)

# The command for `lockstep run`, to be followed by its keys, "--" and the program.
set(launch $<TARGET_FILE:lockstep_tool> run timeout=240)

# lockstep_test(NAME name COMMAND ... [LABELS ...] [ENVIRONMENT ...] [TIMEOUT seconds] [USES_MPI] [SLOW])
function(lockstep_test)
    cmake_parse_arguments(PARSE_ARGV 0 test "USES_MPI;SLOW" "NAME;TIMEOUT" "COMMAND;LABELS;ENVIRONMENT")
    if(NOT test_TIMEOUT)
        set(test_TIMEOUT 300)
    endif()
    if(test_USES_MPI)
        # Open MPI leaks memory in plug-ins that are unloaded before the leak check, so no suppression can name them.
        list(APPEND test_ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)
    endif()
    # Tests run in parallel, so a spinning OpenMP thread could take the core from the very thread that it is waiting
    # for.
    list(APPEND test_ENVIRONMENT OMP_WAIT_POLICY=passive)
    if(NOT test_LABELS STREQUAL gpu)
        list(APPEND test_ENVIRONMENT CUDA_VISIBLE_DEVICES=-1)
    endif()
    if(test_SLOW)
        list(PREPEND test_COMMAND ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/slow.sh)
    endif()
    add_test(NAME ${test_NAME} COMMAND ${test_COMMAND})
    set_tests_properties(${test_NAME} PROPERTIES
        LABELS "${test_LABELS}" ENVIRONMENT "${test_ENVIRONMENT}" TIMEOUT ${test_TIMEOUT} SKIP_RETURN_CODE 77)
endfunction()

add_subdirectory(Unit)
add_subdirectory(Conformance)
add_subdirectory(Distributed)
add_subdirectory(Benchmarks)
add_subdirectory(Gpu)
add_subdirectory(Project)
if(LOCKSTEP_INSTALL AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
    add_subdirectory(Installed)
endif()
if(TARGET lockstep_tool)
    add_subdirectory(BrainScript)
    add_subdirectory(Exchange)
    add_subdirectory(Launcher)
    add_subdirectory(Profile)
endif()
if(LOCKSTEP_FUZZ)
    add_subdirectory(Fuzz)
else()
    # This target is never built. It exists so that clang-tidy can find the compiler flags of the fuzz targets.
    file(GLOB fuzzSources CONFIGURE_DEPENDS Fuzz/*.cpp)
    list(FILTER fuzzSources EXCLUDE REGEX "/Loader\\.cpp$") # The unit tests build that one.
    add_library(fuzz-sources OBJECT EXCLUDE_FROM_ALL ${fuzzSources})
    target_link_libraries(fuzz-sources PRIVATE lockstep_internals)
endif()
