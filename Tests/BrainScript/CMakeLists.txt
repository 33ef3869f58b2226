set(environment OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE=1
    TEST_CNTK=$<TARGET_FILE:lockstep_cntk> TEST_LOCKSTEP=$<TARGET_FILE:lockstep_tool>)

file(GLOB cases RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/Cases CONFIGURE_DEPENDS Cases/*)
foreach(case IN LISTS cases)
    lockstep_test(NAME brainscript/case/${case} USES_MPI ENVIRONMENT ${environment}
        COMMAND ${LOCKSTEP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/recorded.py ${case} ${mpiexec})
endforeach()

foreach(suite configs training minibatches postprocessing restarts actions parallel layers speech tables sources ndl
    libsvm)
    lockstep_test(NAME brainscript/${suite} USES_MPI ENVIRONMENT ${environment}
        COMMAND ${LOCKSTEP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/${suite}.py)
endforeach()

if(TARGET stand-ins)
    lockstep_test(NAME brainscript/devices LABELS cuda
        ENVIRONMENT ${environment} ${standIns} STANDIN_GPUS=2
        COMMAND ${LOCKSTEP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/devices.py)
endif()

# Ported programs find the library of this build as they would find an installed one.
file(GENERATE OUTPUT LockstepConfig.cmake CONTENT "add_library(Lockstep::Lockstep SHARED IMPORTED)
set_target_properties(Lockstep::Lockstep PROPERTIES IMPORTED_LOCATION \"$<TARGET_FILE:lockstep>\"
    INTERFACE_INCLUDE_DIRECTORIES \"${PROJECT_SOURCE_DIR}/Include\")")
lockstep_test(NAME brainscript/porting USES_MPI
    ENVIRONMENT ${environment} Lockstep_DIR=${CMAKE_CURRENT_BINARY_DIR} CXX=${CMAKE_CXX_COMPILER}
        "CXXFLAGS=${CMAKE_CXX_FLAGS} -O0 -Wall -Wextra $<$<BOOL:${CMAKE_COMPILE_WARNING_AS_ERROR}>:-Werror>"
    COMMAND ${LOCKSTEP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/porting.py)

# The expression language and its library, without a program around them.
set(suites LanguageTests NodeTests NetworkTests)
list(TRANSFORM suites APPEND .cpp OUTPUT_VARIABLE sources)
add_executable(brainscript-tests ${sources} ../Unit/Main.cpp)
target_include_directories(brainscript-tests PRIVATE ..)
target_link_libraries(brainscript-tests PRIVATE lockstep_brainscript Boost::unit_test_framework)
target_compile_options(brainscript-tests PRIVATE -O0)
set_target_properties(brainscript-tests PROPERTIES UNITY_BUILD ${LOCKSTEP_UNITY})
set_source_files_properties(../Unit/Main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
foreach(suite IN LISTS suites)
    lockstep_test(NAME brainscript/${suite} COMMAND brainscript-tests --run_test=${suite})
endforeach()
