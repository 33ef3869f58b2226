# Installs the manual, the examples and the API reference. They keep the layout of the source tree, so that the links
# between them hold.
set(documents README.md CHANGELOG.md CONTRIBUTING.md LICENSE NOTICE)
list(TRANSFORM documents PREPEND ${PROJECT_SOURCE_DIR}/)
install(FILES ${documents} DESTINATION ${docDir})

# Building or running an example in its own folder leaves files that are not ours to ship.
install(DIRECTORY ${PROJECT_SOURCE_DIR}/Documentation ${PROJECT_SOURCE_DIR}/Examples DESTINATION ${docDir}
    REGEX "/Examples/[^/]+/(.*/)?(build|__pycache__|\\.[^/]*)$" EXCLUDE)

file(RELATIVE_PATH includeFromDocs ${fullDocDir} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(ManualLinks.cmake.in ManualLinks.cmake @ONLY)
install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/ManualLinks.cmake)

# Debian looks for the licences in one file of this name.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/LICENSE ${PROJECT_SOURCE_DIR}/NOTICE)
file(READ ${PROJECT_SOURCE_DIR}/LICENSE licence)
file(READ ${PROJECT_SOURCE_DIR}/NOTICE notice)
file(CONFIGURE OUTPUT copyright CONTENT "@licence@\n\n@notice@" @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/copyright DESTINATION ${docDir})

find_package(Doxygen QUIET)
if(NOT DOXYGEN_FOUND)
    message(STATUS "Lockstep leaves out the API reference, because CMake did not find Doxygen. It needs the package doxygen.")
    return()
endif()
file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/Include/*.h)
configure_file(Doxyfile.in Doxyfile @ONLY)
add_custom_command(OUTPUT Reference/index.html
    COMMAND ${CMAKE_COMMAND} -E rm -rf Reference
    COMMAND Doxygen::doxygen Doxyfile
    DEPENDS ${headers} ReferenceStart.dox ${CMAKE_CURRENT_BINARY_DIR}/Doxyfile
    COMMENT "Generating the API reference" VERBATIM)
add_custom_target(lockstep_reference ALL DEPENDS Reference/index.html)

# It is optional, so that a build of only the library and the programs can be installed too.
install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/Reference DESTINATION ${docDir} OPTIONAL)
