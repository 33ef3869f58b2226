add_executable(planted Planted.cpp)
target_include_directories(planted PRIVATE ..)
target_link_libraries(planted PRIVATE Lockstep::Lockstep)
target_compile_options(planted PRIVATE -O0)

# commit_test(NAME SCRIPT [ARGUMENT...] [SLOW])
function(commit_test name script)
    lockstep_test(NAME commit/${name} USES_MPI ENVIRONMENT OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE=1
        PYTHONPATH=${PROJECT_SOURCE_DIR}/Tests/Launcher:${PROJECT_SOURCE_DIR}/Tests/Installed
        COMMAND ${LOCKSTEP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${ARGN})
endfunction()

commit_test(calls calls.py $<TARGET_FILE:planted>)
if(NOT TARGET lockstep_tool)
    return()
endif()
commit_test(manual manual.py Manual $<TARGET_FILE:lockstep_tool> $<TARGET_FILE:planted>)
commit_test(hang manual.py Hang $<TARGET_FILE:lockstep_tool> $<TARGET_FILE:planted> SLOW)
if(LOCKSTEP_CHAT AND LOCKSTEP_INSTALL AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
    commit_test(chat chat.py ${CMAKE_COMMAND} ${PROJECT_BINARY_DIR} Chat)
    commit_test(chat-example chat.py ${CMAKE_COMMAND} ${PROJECT_BINARY_DIR} ChatExample SLOW)
endif()
