add_executable(fuzz-loader Loader.cpp)
target_link_libraries(fuzz-loader PRIVATE Lockstep::Lockstep)
target_link_options(fuzz-loader PRIVATE -fsanitize=fuzzer)

if(LOCKSTEP_HAS_ONNX)
    add_executable(fuzz-onnx Onnx.cpp)
    target_link_libraries(fuzz-onnx PRIVATE Lockstep::Lockstep lockstep_uses_ONNX protobuf::libprotobuf)
    target_link_options(fuzz-onnx PRIVATE -fsanitize=fuzzer)
endif()

# The parsers need only the lowest layers, which build in a fraction of the time. The linker drops the code that would
# need the others, such as the minibatch source.
add_library(fuzz-dictionary OBJECT ../../Source/Dictionary/Dictionary.cpp ../../Source/Learners/Schedules.cpp)
target_link_libraries(fuzz-dictionary PUBLIC lockstep_internals)
foreach(format Ctf Cbf LibSvm Htk Table ImageList)
    string(TOLOWER fuzz-${format} target)
    add_executable(${target} ${format}.cpp)
    target_link_libraries(${target} PRIVATE lockstep_Base lockstep_Tensor lockstep_Readers fuzz-dictionary)
    target_link_options(${target} PRIVATE -fsanitize=fuzzer LINKER:--gc-sections,-z,start-stop-gc)
endforeach()
target_link_libraries(fuzz-imagelist PRIVATE lockstep_ImageFormats)

foreach(language BrainScript Ndl)
    string(TOLOWER fuzz-${language} target)
    add_executable(${target} ${language}.cpp)
    target_link_libraries(${target} PRIVATE lockstep_brainscript_parsers)
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
endforeach()
