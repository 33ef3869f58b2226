add_executable(fuzz-loader Loader.cpp)
target_link_libraries(fuzz-loader PRIVATE Lockstep::Lockstep)
target_link_options(fuzz-loader PRIVATE -fsanitize=fuzzer)

foreach(format Ctf Cbf)
    string(TOLOWER fuzz-${format} target)
    add_executable(${target} ${format}.cpp)
    target_link_libraries(${target} PRIVATE lockstep_objects)
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
endforeach()

add_executable(fuzz-brainscript BrainScript.cpp)
target_link_libraries(fuzz-brainscript PRIVATE lockstep_brainscript_parsers)
target_link_options(fuzz-brainscript PRIVATE -fsanitize=fuzzer)
