# Each probe prints what it computes. The file beside it holds what CNTK 2.7 printed, and is never edited.
file(GLOB probes RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS */*.cpp)
foreach(source IN LISTS probes)
    string(REGEX REPLACE "\\.cpp$" "" probe ${source})
    string(REPLACE "/" "_" target probe_${probe})
    add_executable(${target} ${source})
    target_include_directories(${target} PRIVATE .)
    target_link_libraries(${target} PRIVATE Lockstep::Lockstep)
    target_compile_options(${target} PRIVATE -O0)

    cmake_path(GET source PARENT_PATH group)
    set(compare ${LOCKSTEP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/compare.py ${CMAKE_CURRENT_SOURCE_DIR}/${probe}.expected)
    set(run $<TARGET_FILE:${target}> ${CMAKE_CURRENT_SOURCE_DIR}/${group})

    if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${probe}.pending)
        lockstep_test(NAME conformance/${probe}/pending COMMAND ${compare} --pending)
    endif()

    # A first line of "// ranks: 1 2 3" asks for a run under mpiexec at each count.
    file(STRINGS ${source} marker LIMIT_COUNT 1 REGEX "^// ranks:")
    string(REGEX MATCHALL "[0-9]+" rankCounts "${marker}")
    foreach(ranks IN LISTS rankCounts)
        lockstep_test(NAME conformance/${probe}/${ranks}-ranks COMMAND ${compare} ${mpiexec} ${ranks} ${run} USES_MPI)
    endforeach()
    if(NOT rankCounts)
        lockstep_test(NAME conformance/${probe} COMMAND ${compare} ${run})
    endif()
endforeach()
