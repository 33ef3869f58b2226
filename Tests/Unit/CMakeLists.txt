# The unit tests are one program, which links the library's object files so that it can reach the internals. Each
# *Tests.cpp is a suite.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(unit-tests ${sources} ../Fuzz/Loader.cpp)
if(LOCKSTEP_HAS_GLOO)
    target_link_libraries(unit-tests PRIVATE lockstep_uses_GLOO)
else()
    set_source_files_properties(NoticeBoxesTests.cpp PROPERTIES HEADER_FILE_ONLY ON)
endif()
target_include_directories(unit-tests PRIVATE ..)
target_link_libraries(unit-tests PRIVATE lockstep_objects Boost::unit_test_framework)
target_compile_options(unit-tests PRIVATE -O0)
target_compile_definitions(unit-tests PRIVATE LOCKSTEP_TESTS="${PROJECT_SOURCE_DIR}/Tests")
target_precompile_headers(unit-tests PRIVATE ../Support.h)
set_source_files_properties(Main.cpp ../Fuzz/Loader.cpp PROPERTIES
    SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(unit-tests PROPERTIES UNITY_BUILD ${LOCKSTEP_UNITY} UNITY_BUILD_MODE GROUP)

# The batches go by the first letter, so that a new file moves no other into a batch in which its names clash.
foreach(letters A-C D-H I-N O-R S T-Z)
    set(batch ${sources})
    list(FILTER batch INCLUDE REGEX "/[${letters}][^/]*$")
    set_source_files_properties(${batch} PROPERTIES UNITY_GROUP ${letters})
endforeach()
if(LOCKSTEP_UNITY) # GCC takes the sources of a batch for headers, in which a fixture must not be anonymous.
    target_compile_options(unit-tests PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endif()

foreach(source IN LISTS sources)
    if(source MATCHES "/([A-Za-z]+Tests)\\.cpp$")
        set(suite ${CMAKE_MATCH_1})
        set(labels "")
        if(suite MATCHES "Collectives|Composition|Graph|Source")
            set(labels threads)
        endif()
        lockstep_test(NAME unit/${suite} COMMAND unit-tests --run_test=${suite} LABELS ${labels})
    endif()
endforeach()
