include(CMakePackageConfigHelpers)

set(cmakeDir ${CMAKE_INSTALL_LIBDIR}/cmake/Lockstep)
set(docDir ${CMAKE_INSTALL_DATAROOTDIR}/doc/lockstep)
set(fullDocDir ${CMAKE_INSTALL_FULL_DATAROOTDIR}/doc/lockstep)
install(TARGETS lockstep EXPORT Lockstep)
if(TARGET lockstep_tool)
    install(TARGETS lockstep_tool lockstep_cntk)
    install(TARGETS lockstep_loopback DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
if(TARGET lockstep_cuda)
    install(TARGETS lockstep_cuda DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
install(DIRECTORY ${PROJECT_SOURCE_DIR}/Include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT Lockstep NAMESPACE Lockstep:: FILE LockstepConfig.cmake DESTINATION ${cmakeDir})
write_basic_package_version_file(LockstepConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/LockstepConfigVersion.cmake DESTINATION ${cmakeDir})

# The pkg-config file uses relative paths, so that `cmake --install --prefix` and moving the installed tree both work.
file(RELATIVE_PATH includeFromPkgConfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(RELATIVE_PATH docsFromPkgConfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${fullDocDir})
configure_file(lockstep.pc.in lockstep.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/lockstep.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

include(Documents.cmake)

if(PROJECT_IS_TOP_LEVEL)
    set(CPACK_GENERATOR DEB)
    set(CPACK_PACKAGE_NAME lockstep)
    set(CPACK_PACKAGE_CONTACT "The Lockstep authors" CACHE STRING "The maintainer that the Debian package names")
    string(JOIN "\n" CPACK_DEBIAN_PACKAGE_DESCRIPTION
        "Lockstep trains neural networks on many processes at once. It runs the C++"
        "programs, BrainScript configs and models of the Microsoft Cognitive Toolkit"
        "(CNTK) 2.7. This package has the library, its headers, the programs lockstep"
        "and cntk, the manual and the examples.")
    set(CPACK_STRIP_FILES ON)
    set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
    set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
    set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
    string(REPLACE openmpi openmpi-bin CPACK_DEBIAN_PACKAGE_DEPENDS ${LOCKSTEP_MPI}) # The package with mpiexec.
    # The generated dependencies allow any build of OpenBLAS, but only this one shares OpenMP's threads with us.
    string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", libopenblas0-openmp")
    set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "g++, cmake, make, pkg-config, python3")
    set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_SOURCE_DIR}/triggers)
    include(CPack)
endif()
