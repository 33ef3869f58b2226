// Stands in for this folder in a build without Gloo.
#include "Base/Errors.h"
#include "Collectives/Gloo/GlooLink.h"

namespace lockstep
{
std::shared_ptr<Link> ConnectOverGloo(const Launch& launch, const WaitContext& /*wait*/)
{
    ThrowRuntimeError("the {} workers of {} need the back end gloo, but " LOCKSTEP_WITHOUT_PART
                      ", or start the program with mpiexec or `lockstep run`, and choose no back end",
                      launch.count, launch.countVariable);
}
} // namespace lockstep
