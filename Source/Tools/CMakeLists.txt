# The programs are clients of the public API.
find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(lockstep_tool ${sources})
target_include_directories(lockstep_tool PRIVATE ..)
target_link_libraries(lockstep_tool PRIVATE Lockstep::Lockstep Boost::headers CLI11::CLI11 fmt::fmt)
target_compile_options(lockstep_tool PRIVATE -O0) # CLI11 takes half a minute to optimize, for nothing.

file(RELATIVE_PATH libraryFromProgram ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(lockstep_tool PROPERTIES OUTPUT_NAME lockstep INSTALL_RPATH $ORIGIN/${libraryFromProgram})
