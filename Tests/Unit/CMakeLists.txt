# The unit tests are one program, which links the library's object files so that it can reach the internals. Each
# *Tests.cpp is a suite.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(unit-tests ${sources} ../Fuzz/Loader.cpp)
target_include_directories(unit-tests PRIVATE ..)
target_link_libraries(unit-tests PRIVATE lockstep_objects Boost::unit_test_framework)
target_compile_options(unit-tests PRIVATE -O0)
target_compile_definitions(unit-tests PRIVATE LOCKSTEP_TESTS="${PROJECT_SOURCE_DIR}/Tests")
target_precompile_headers(unit-tests PRIVATE ../Support.h)
set_source_files_properties(Main.cpp ../Fuzz/Loader.cpp PROPERTIES
    SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(unit-tests PROPERTIES UNITY_BUILD ${LOCKSTEP_UNITY} UNITY_BUILD_BATCH_SIZE 16)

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
