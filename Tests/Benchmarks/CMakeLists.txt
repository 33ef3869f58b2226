add_executable(benchmark train.cpp)
target_link_libraries(benchmark PRIVATE Lockstep::Lockstep)

add_executable(embedding-benchmark embedding.cpp)
target_link_libraries(embedding-benchmark PRIVATE Lockstep::Lockstep)

add_executable(overlap-benchmark overlap.cpp)
target_link_libraries(overlap-benchmark PRIVATE Lockstep::Lockstep)

add_executable(lengths EXCLUDE_FROM_ALL lengths.cpp)
target_link_libraries(lengths PRIVATE Lockstep::Lockstep)
