# The `lockstep` and `cntk` programs. They use the library only through its public API.
find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/(Cntk|Loopback).cpp$")

# A launcher of the system is kept by its name, so that the PATH decides where it is on the host that runs it.
string(REGEX REPLACE "^/usr/bin/" "" mpiexec "${LOCKSTEP_MPIEXEC}")
set(parts "")
foreach(part IN LISTS LOCKSTEP_PARTS)
    set(isBuilt false)
    if(LOCKSTEP_HAS_${part})
        set(isBuilt true)
    endif()
    string(APPEND parts "\n        {\"${LOCKSTEP_TITLE_${part}}\", ${isBuilt}, \"${LOCKSTEP_WITHOUT_${part}}\"},")
endforeach()
configure_file(Build.cpp.in Build.cpp @ONLY)

add_executable(lockstep_tool ${sources} ${CMAKE_CURRENT_BINARY_DIR}/Build.cpp)
target_include_directories(lockstep_tool PRIVATE ..)
target_link_libraries(lockstep_tool PRIVATE lockstep_brainscript Boost::headers CLI11::CLI11 fmt::fmt ${CMAKE_DL_LIBS})
target_compile_options(lockstep_tool PRIVATE -O0) # Optimizing CLI11 takes half a minute and gains nothing.

file(RELATIVE_PATH libraryFromProgram ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(lockstep_tool PROPERTIES OUTPUT_NAME lockstep INSTALL_RPATH $ORIGIN/${libraryFromProgram}
    UNITY_BUILD ${LOCKSTEP_UNITY} UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(Main.cpp ${CMAKE_CURRENT_BINARY_DIR}/Build.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_executable(lockstep_cntk Cntk.cpp)
target_link_libraries(lockstep_cntk PRIVATE lockstep_brainscript)
set_target_properties(lockstep_cntk PROPERTIES OUTPUT_NAME cntk INSTALL_RPATH $ORIGIN/${libraryFromProgram})

# The launcher expects this module in the library's folder. It is loaded into mpiexec, so it cannot use sanitizers.
add_library(lockstep_loopback MODULE Loopback.cpp)
set_target_properties(lockstep_loopback PROPERTIES OUTPUT_NAME lockstep-loopback LIBRARY_OUTPUT_DIRECTORY ..)
target_compile_options(lockstep_loopback PRIVATE -fno-sanitize=all)
target_link_options(lockstep_loopback PRIVATE -fno-sanitize=all)
target_compile_definitions(lockstep_tool PRIVATE LOCKSTEP_LOOPBACK_MODULE="liblockstep-loopback.so")
add_dependencies(lockstep_tool lockstep_loopback)

# Scripts/common.sh starts its jobs with these words, and the module beside them.
string(JOIN "\n" words ${LOCKSTEP_MPIEXEC} ${LOCKSTEP_MPIEXEC_OPTIONS})
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/../mpiexec.txt "${words}\n")

# `lockstep commit interface=chat` shows a model the installed headers and examples.
file(RELATIVE_PATH includeFromProgram ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(RELATIVE_PATH docsFromProgram ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_DATAROOTDIR}/doc/lockstep)
target_compile_definitions(lockstep_tool PRIVATE
    LOCKSTEP_INCLUDE_FROM_PROGRAM="${includeFromProgram}" LOCKSTEP_DOCS_FROM_PROGRAM="${docsFromProgram}")

# The program expects its scripts for Ray, Globus Compute and the chat below the library's folder.
file(GLOB scripts CONFIGURE_DEPENDS Python/*.py)
if(NOT LOCKSTEP_CHAT)
    list(FILTER scripts EXCLUDE REGEX "/commit_chat\\.py$")
endif()
foreach(script ${scripts})
    cmake_path(GET script FILENAME name)
    configure_file(${script} ../lockstep/${name} COPYONLY)
endforeach()
if(LOCKSTEP_INSTALL)
    install(FILES ${scripts} DESTINATION ${CMAKE_INSTALL_LIBDIR}/lockstep)
endif()

if(LOCKSTEP_HAS_GRPC)
    add_subdirectory(Grpc)
endif()
