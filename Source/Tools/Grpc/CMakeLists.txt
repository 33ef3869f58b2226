# lockstep-grpc is a program of its own, because gRPC loads dozens of shared libraries. The launcher expects it below
# the library's folder.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/Relay.pb.cc ${CMAKE_CURRENT_BINARY_DIR}/Relay.grpc.pb.cc)
add_custom_command(OUTPUT ${generated} DEPENDS Relay.proto VERBATIM
    COMMAND protobuf::protoc --cpp_out=. --grpc_out=. --plugin=protoc-gen-grpc=${LOCKSTEP_GRPC_PLUGIN}
        -I ${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/Relay.proto)
add_custom_target(lockstep_grpc_schema DEPENDS ${generated})
add_dependencies(lockstep_schemas lockstep_grpc_schema)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(lockstep_grpc ${sources} ${generated})
add_dependencies(lockstep_grpc lockstep_grpc_schema)
target_include_directories(lockstep_grpc PRIVATE ../..)
target_include_directories(lockstep_grpc SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(lockstep_grpc PRIVATE lockstep_uses_GRPC protobuf::libprotobuf fmt::fmt Threads::Threads)
target_compile_definitions(lockstep_grpc PRIVATE LOCKSTEP_RELEASE="${PROJECT_VERSION}")
target_compile_options(lockstep_grpc PRIVATE -O0) # Its time goes into TLS, memcpy and the kernel.

# The files that include gRPC's headers are one batch, and the others another.
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP Sites)
set_source_files_properties(Transport.cpp ${generated} PROPERTIES UNITY_GROUP Transport)
set_target_properties(lockstep_grpc PROPERTIES OUTPUT_NAME lockstep-grpc RUNTIME_OUTPUT_DIRECTORY ../../lockstep
    INSTALL_RPATH_USE_LINK_PATH ON UNITY_BUILD ${LOCKSTEP_UNITY} UNITY_BUILD_MODE GROUP)
add_dependencies(lockstep_tool lockstep_grpc)
if(LOCKSTEP_INSTALL)
    install(TARGETS lockstep_grpc DESTINATION ${CMAKE_INSTALL_LIBDIR}/lockstep)
endif()
