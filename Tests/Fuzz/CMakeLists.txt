add_executable(fuzz-loader Loader.cpp)
target_link_libraries(fuzz-loader PRIVATE Lockstep::Lockstep)
target_link_options(fuzz-loader PRIVATE -fsanitize=fuzzer)
