add_executable(benchmark train.cpp)
target_link_libraries(benchmark PRIVATE Lockstep::Lockstep)
