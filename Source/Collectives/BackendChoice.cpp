#include "Collectives/BackendChoice.h"

#include "Base/Environment.h"
#include "Base/Errors.h"
#include "Base/Sites.h"
#include "Base/Worker.h"
#include "Collectives/Gloo/GlooLink.h"
#include "Collectives/Grpc/GrpcLink.h"
#include "Collectives/Mpi/MpiLaunchers.h"
#include "Collectives/Mpi/MpiLifetime.h"
#include "Tensor/Gpu.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

namespace lockstep
{
namespace
{
constexpr std::array BackendNames{"auto", "mpi", "nccl", "gloo", "serial", "grpc"};
} // namespace

const char* NameOf(DistributedBackend backend)
{
    return BackendNames.at(static_cast<size_t>(backend));
}

DistributedBackend RequestedBackend(DistributedBackend option)
{
    if (static_cast<size_t>(option) >= BackendNames.size())
        ThrowInvalidArgument("{} is not a DistributedBackend", static_cast<int>(option));
    if (option != DistributedBackend::Auto)
        return option;
    const std::string name = TextSetting("LOCKSTEP_BACKEND", "auto");
    const auto* const found = std::ranges::find(BackendNames, name);
    if (found == BackendNames.end())
        ThrowInvalidArgument("the environment variable LOCKSTEP_BACKEND is '{}', but must be one of {}", name,
                             fmt::join(BackendNames, ", "));
    return static_cast<DistributedBackend>(found - BackendNames.begin());
}

DistributedBackend ChooseLink(DistributedBackend requested, const Launch& launch)
{
    using enum DistributedBackend;
    if (requested == Grpc || (IsSet(GatewayVariable) && requested == Auto))
    {
        RequireGateway();
        return launch.count == 1 ? Serial : Grpc;
    }
    if (IsSet(GatewayVariable) && launch.count > 1)
        ThrowRuntimeError("the back end {} is not available, because the workers of comm=grpc reach each other only "
                          "through the coordinator: choose auto or grpc",
                          NameOf(requested));
    if (requested == Nccl && AvailableGpus().gpus.empty())
        ThrowRuntimeError("the back end nccl is not available, because there is no GPU: {}", AvailableGpus().whyNone);
    if (requested == Gloo)
        RequireGloo();
    RefuseOtherMpiexec(launch, requested == Gloo || (requested != Mpi && IsSet("MASTER_PORT")));

    const bool hasMpi = CanMpiJoin(launch, requested == Mpi) || MpiWorldSize() >= launch.count;
    if (hasMpi && requested != Gloo && requested != Serial)
        return Mpi;
    if (launch.countVariable.empty() && IsSet("PMI_PORT")) // Every process would silently train a separate model.
        ThrowRuntimeError(
            "the back end {} is not available, because only MPI can count the workers of mpiexec -pmi-port",
            NameOf(requested));
    if (launch.count == 1)
        return Serial;
    if (requested == Serial && launch.rank)
        ThrowRuntimeError("the back end serial is not available, because it runs all workers in one process, and {} "
                          "says that {} processes were started",
                          launch.countVariable, launch.count);
    if (requested == Serial)
        ThrowLogicError("the back end serial was started with {} workers, but this program does not run them: put its "
                        "work, from the first distributed call on, inside cntk::RunWorkers, or choose gloo or mpi",
                        launch.count);
    if (!launch.rank && requested == Auto)
    {
        Log(CNTK::TraceLevel::Warning,
            fmt::format("this process works alone, although {} is {}, because RANK is not set", launch.countVariable,
                        launch.count));
        return Serial;
    }
    if (!launch.rank)
        ThrowInvalidArgument("{} says that there are {} workers, but this one's rank is not set: set RANK",
                             launch.countVariable, launch.count);
    if (requested == Mpi)
        ThrowRuntimeError("the back end mpi is not available, because the {} workers of {} were not started by {}: "
                          "use one of those, or choose gloo",
                          launch.count, launch.countVariable, LaunchersOfMpi());
    return Gloo;
}
} // namespace lockstep
