// Stands in for this folder in a build without Gloo.
#include "Base/Errors.h"
#include "Collectives/Gloo/GlooLink.h"

namespace lockstep
{
void RequireGloo()
{
    ThrowRuntimeError("the back end gloo is not available, because " LOCKSTEP_WITHOUT_PART);
}

std::shared_ptr<Link> ConnectOverGloo(const Launch& launch, const WaitContext& /*wait*/)
{
    ThrowRuntimeError("the {} workers of {} were not started by mpiexec, so they need Gloo, but " LOCKSTEP_WITHOUT_PART,
                      launch.count, launch.countVariable);
}
} // namespace lockstep
