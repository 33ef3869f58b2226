# Tests of the project as a whole: its layers, its headers, the demo and the ways to install it.
lockstep_test(NAME layers
    COMMAND ${LOCKSTEP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/layers.py ${PROJECT_SOURCE_DIR} ${LOCKSTEP_LAYERS})
lockstep_test(NAME source-checks ENVIRONMENT CXX=${CMAKE_CXX_COMPILER}
    COMMAND ${LOCKSTEP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/source_checks.py)

lockstep_test(NAME environment-variables
    COMMAND ${LOCKSTEP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/environment.py ${PROJECT_SOURCE_DIR})

foreach(standard 14 17 20 23)
    add_executable(header-cxx${standard} Header.cpp)
    set_target_properties(header-cxx${standard} PROPERTIES CXX_STANDARD ${standard})
    target_compile_options(header-cxx${standard} PRIVATE -O0)
    target_link_libraries(header-cxx${standard} PRIVATE Lockstep::Lockstep)
    lockstep_test(NAME header/c++${standard} COMMAND header-cxx${standard})
endforeach()
lockstep_test(NAME header/c99 COMMAND ${CMAKE_CXX_COMPILER} -x c -std=c99 -Wall -Wpedantic -Werror -fsyntax-only
    -include ${PROJECT_SOURCE_DIR}/Include/CNTKLibraryC.h /dev/null)

add_library(plugin-objects OBJECT Plugin.cpp)
set_target_properties(plugin-objects PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(plugin-objects PRIVATE ..)
target_compile_options(plugin-objects PRIVATE -O0)
target_link_libraries(plugin-objects PUBLIC Lockstep::Lockstep)
add_library(plugin-library MODULE)
add_executable(plugin)
target_link_libraries(plugin-library PRIVATE plugin-objects)
target_link_libraries(plugin PRIVATE plugin-objects)
lockstep_test(NAME plugin COMMAND plugin $<TARGET_FILE:plugin-library>)

add_executable(left-out LeftOut.cpp)
target_include_directories(left-out PRIVATE ..)
target_compile_options(left-out PRIVATE -O0)
target_link_libraries(left-out PRIVATE
    lockstep_core lockstep_ImageFormats_absent lockstep_Gloo_absent lockstep_Onnx_absent Boost::unit_test_framework)
lockstep_test(NAME parts/library COMMAND left-out)

if(TARGET lockstep_tool)
    set(leftOut "")
    foreach(part IN LISTS LOCKSTEP_PARTS)
        if(NOT LOCKSTEP_HAS_${part})
            list(APPEND leftOut ${LOCKSTEP_TITLE_${part}})
        endif()
    endforeach()
    lockstep_test(NAME parts/programs USES_MPI ENVIRONMENT OMP_NUM_THREADS=1
        COMMAND ${LOCKSTEP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/parts.py $<TARGET_FILE:lockstep_tool>
            $<TARGET_FILE:Trainee> ${leftOut})
    lockstep_test(NAME inspect COMMAND ${LOCKSTEP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/inspection.py
        $<TARGET_FILE:lockstep_tool> ${PROJECT_SOURCE_DIR}/Tests/Conformance/files/data)
    lockstep_test(NAME data-tools COMMAND ${LOCKSTEP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/data_tools.py
        $<TARGET_FILE:lockstep_tool> ${PROJECT_SOURCE_DIR}/Tests/Conformance/readers/data)
endif()

if(CMAKE_CXX_FLAGS MATCHES "-fsanitize" OR NOT LOCKSTEP_INSTALL OR NOT LOCKSTEP_BUILD_EXAMPLES)
    return()
endif()

lockstep_test(NAME demo COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/demo.sh ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR}/data
    ${mpiexec} 2 $<TARGET_FILE:fashion-mnist>)
if(TARGET lockstep_loopback)
    lockstep_test(NAME demo-exact USES_MPI COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/exact_demo.sh
        $<TARGET_FILE:lockstep_loopback> $<TARGET_FILE:fashion-mnist>)
endif()
lockstep_test(NAME resnet-resumes USES_MPI
    COMMAND ${LOCKSTEP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/resnet.py ${mpiexec} 2 $<TARGET_FILE:resnet>)
lockstep_test(NAME text-examples USES_MPI ENVIRONMENT OMP_NUM_THREADS=1
    COMMAND ${LOCKSTEP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/text.py ${PROJECT_SOURCE_DIR}/Examples/Text/convert.py
        $<TARGET_FILE:text-classifier> $<TARGET_FILE:language-model> $<TARGET_FILE:gpt> ${mpiexec})
lockstep_test(NAME image-example USES_MPI ENVIRONMENT OMP_NUM_THREADS=1
    COMMAND ${LOCKSTEP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/images.py $<TARGET_FILE:write-jpegs>
        $<TARGET_FILE:image-classifier> ${mpiexec})
lockstep_test(NAME speech-example USES_MPI ENVIRONMENT OMP_NUM_THREADS=1
    COMMAND ${LOCKSTEP_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/speech.py $<TARGET_FILE:write-speech>
        $<TARGET_FILE:acoustic-model> ${mpiexec})
foreach(way find-package pkg-config deb fetch-content)
    set(pace)
    if(way STREQUAL fetch-content)
        set(pace SLOW) # This way of installing builds the library again.
    endif()
    lockstep_test(NAME install/${way} TIMEOUT 900 LABELS install ${pace}
        COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install.sh ${way} ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR} ${mpiexec} 2)
endforeach()
