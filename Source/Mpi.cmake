# Finds MPI, and the mpiexec that belongs to it. MPIs that derive from MPICH count as MPICH. This file sets:
#
#   LOCKSTEP_MPI              openmpi or mpich
#   LOCKSTEP_MPIEXEC          the path of its mpiexec
#   LOCKSTEP_MPIEXEC_OPTIONS  the options for a job on this host, which works as root and with more ranks than cores,
#                             and sends nothing beyond loopback
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX GLOBAL)

block()
    include(CheckCXXSymbolExists)
    set(CMAKE_REQUIRED_LIBRARIES MPI::MPI_CXX)
    set(CMAKE_REQUIRED_QUIET ON)
    check_cxx_symbol_exists(OPEN_MPI mpi.h LOCKSTEP_IS_OPEN_MPI)
    include(CheckCXXSourceCompiles)
    check_cxx_source_compiles("#include <mpi.h>\nstatic_assert(OMPI_MAJOR_VERSION >= 5); int main() {}"
        LOCKSTEP_IS_OPEN_MPI_5)
endblock()
if(LOCKSTEP_IS_OPEN_MPI)
    set(LOCKSTEP_MPI openmpi)
    set(LOCKSTEP_MPIEXEC_OPTIONS --allow-run-as-root --oversubscribe --bind-to none
        --mca pml ob1 --mca btl self,vader --mca ptl_base_if_include lo)
    if(LOCKSTEP_IS_OPEN_MPI_5)
        list(APPEND LOCKSTEP_MPIEXEC_OPTIONS --output :raw) # See Tools/Mpiexec.cpp.
    endif()
else()
    set(LOCKSTEP_MPI mpich)
    set(LOCKSTEP_MPIEXEC_OPTIONS
        -launcher fork -hosts localhost -genv UCX_TLS self,sm -genv FI_PROVIDER tcp -genv FI_TCP_IFACE lo)
endif()

# Where both MPIs are installed, the MPIEXEC_EXECUTABLE of FindMPI may be the other one's. Debian tells them apart by a
# suffix, and elsewhere the right one is beside the compiler wrapper.
block()
    cmake_path(GET MPI_CXX_COMPILER PARENT_PATH besideWrapper)
    cmake_path(GET MPIEXEC_EXECUTABLE PARENT_PATH besideFound)
    find_program(LOCKSTEP_MPIEXEC NAMES mpiexec.${LOCKSTEP_MPI} mpiexec NAMES_PER_DIR
        HINTS ${besideWrapper} ${besideFound} DOC "The mpiexec of the MPI that Lockstep is built with")
endblock()
