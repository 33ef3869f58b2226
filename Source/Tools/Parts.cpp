#include "Tools/Parts.h"

#include "Tools/Build.h"
#include "Tools/Keys.h"

#include <fmt/core.h>

namespace lockstep::tools
{
namespace
{
const Build::Part& PartNamed(std::string_view name)
{
    for (const Build::Part& part : ThisBuild().parts)
        if (part.name == name)
            return part;
    throw std::logic_error(fmt::format("{} is not an optional part", name));
}
} // namespace

void RequirePart(std::string_view name, std::string_view user)
{
    if (!PartNamed(name).isBuilt)
        throw UsageError(fmt::format("{} is not available, because {}", user, PartNamed(name).howToGet));
}

bool JoinsOverMpi(std::string_view backend)
{
    return backend == "mpi" || ((backend == "auto" || backend == "nccl") && !PartNamed("Gloo").isBuilt);
}

std::string VersionText(std::string_view mpiexec)
{
    const Build& build = ThisBuild();
    std::string text = fmt::format("Lockstep {}\nMPI: {}, started by {}", build.version,
                                   build.hasOpenMpi ? "Open MPI" : "MPICH", mpiexec);
    for (const Build::Part& part : build.parts)
        text += fmt::format("\n{}: {}", part.name, part.isBuilt ? "yes" : fmt::format("no. {}.", part.howToGet));
    return text;
}
} // namespace lockstep::tools
