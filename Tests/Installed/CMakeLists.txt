# Tests of an installed tree, as a user finds it: outside the checkout, with its manual and its examples.
add_executable(c-interface-models Models.cpp)
target_compile_options(c-interface-models PRIVATE -O0)
target_link_libraries(c-interface-models PRIVATE Lockstep::Lockstep)

# installed_test(NAME SCRIPT [ARGUMENT...] [SLOW])
function(installed_test name script)
    lockstep_test(NAME install/${name} LABELS install
        ENVIRONMENT OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE=1
        COMMAND ${LOCKSTEP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${CMAKE_COMMAND} ${PROJECT_BINARY_DIR} ${ARGN})
endfunction()

installed_test(c-interface c_interface.py $<TARGET_FILE:c-interface-models>)
installed_test(manual manual.py ${PROJECT_SOURCE_DIR})
installed_test(reference reference.py $<TARGET_EXISTS:lockstep_reference>)
if(TARGET lockstep_tool)
    installed_test(examples examples.py SLOW)
    installed_test(tutorial tutorial.py ${LOCKSTEP_HAS_ONNX})
endif()
