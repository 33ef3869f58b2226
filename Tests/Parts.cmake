# The tests that need an optional part or one of the MPIs, as patterns of their names. Other builds skip them.
set(testsOfIMAGES
    ^brainscript/actions$ ^brainscript/sources$ ^conformance/readers/images$ ^data-tools$ ^image-example$
    ^install/examples$ ^sessions/events$ ^unit/ChunkedSourceTests$ ^unit/ImageLabelTests$ ^unit/ImageReaderTests$)
set(testsOfGLOO
    /gloo "^brainscript/(devices|minibatches|parallel|porting|speech)$" ^cuda/stand-ins/jobs$ ^jobs/
    "^launcher/(keys|processes|hosts|training|elastic|torchrun|ray)" ^profile/cpu$ ^unit/NoticeBoxesTests$)
set(testsOfONNX [Oo]nnx)
set(testsOfGRPC grpc globus)

# The benchmarks and the bundle for GPU hosts have Open MPI's options and files.
set(testsOfOpenMpi ^benchmark-report$ ^cuda/bundle$)

# Sets `result` to the reason why this build cannot run the test, or to nothing.
function(lockstep_why_skipped name result)
    set(${result} "" PARENT_SCOPE)
    foreach(part IN LISTS LOCKSTEP_PARTS)
        list(JOIN testsOf${part} | pattern)
        if(NOT LOCKSTEP_HAS_${part} AND NOT pattern STREQUAL "" AND name MATCHES "${pattern}")
            set(${result} "built without ${LOCKSTEP_TITLE_${part}}" PARENT_SCOPE)
        endif()
    endforeach()
    list(JOIN testsOfOpenMpi | pattern)
    if(NOT LOCKSTEP_MPI STREQUAL openmpi AND name MATCHES "${pattern}")
        set(${result} "not built with Open MPI" PARENT_SCOPE)
    endif()
endfunction()
