#include "Collectives/Mpi/MpiLaunchers.h"

#include "Base/Environment.h"
#include "Base/Errors.h"

#include <mpi.h>

#include <array>

namespace lockstep
{
namespace
{
// The variables of a PMI server do not count if another launcher, such as torchrun, was started under it.
bool IsUnderPmi(const Launch& launch)
{
    const std::string count = std::to_string(launch.count);
    return (IsSet("PMI_FD") || IsSet("PMI_PORT")) && !IsSet("TORCHELASTIC_RUN_ID") &&
           TextSetting("PMI_SIZE", count) == count;
}
} // namespace

bool IsOpenMpi()
{
    std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> version{};
    int length = 0;
    MPI_Get_library_version(version.data(), &length);
    return std::string_view(version.data()).starts_with("Open MPI");
}

bool CanMpiJoin(const Launch& launch, bool isRequested)
{
    return (IsOpenMpi() ? launch.servesMpi : IsUnderPmi(launch)) ||
           (isRequested && (launch.servesMpi || IsSet("PMI_SIZE")));
}

void RefuseOtherMpiexec(const Launch& launch, bool mayUseGloo)
{
    const bool isOther = IsOpenMpi() ? !launch.servesMpi && IsUnderPmi(launch) && IsSet("MPI_LOCALRANKID")
                                     : launch.countVariable == "OMPI_COMM_WORLD_SIZE";
    // With its option -pmi-port, MPICH's mpiexec tells the workers' number to nothing but MPICH.
    const bool isCountKnown = !launch.countVariable.empty();
    if (!isOther || (isCountKnown && (launch.count == 1 || mayUseGloo)))
        return;
    ThrowRuntimeError("this program was started by the mpiexec of {}, but Lockstep was built with {}: start it with "
                      "`lockstep run`, or with the mpiexec that `lockstep --version` names",
                      IsOpenMpi() ? "MPICH" : "Open MPI", IsOpenMpi() ? "Open MPI" : "MPICH");
}

const char* LaunchersOfMpi()
{
    return IsOpenMpi() ? "Open MPI's mpiexec or by srun --mpi=pmix" : "MPICH's mpiexec or by srun --mpi=pmi2";
}
} // namespace lockstep
