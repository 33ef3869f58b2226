// What this build of Lockstep has: its MPI and its optional parts. CMake writes the definitions, from Build.cpp.in.
#pragma once

#include <span>
#include <string_view>

namespace lockstep::tools
{
struct Build
{
    struct Part
    {
        std::string_view name; ///< As the manual writes it, such as "Gloo".
        bool isBuilt;
        std::string_view howToGet; ///< A sentence that begins with "Lockstep was built without".
    };

    std::string_view version;
    bool hasOpenMpi;          ///< If false, the MPI is MPICH or derives from it.
    std::string_view mpiexec; ///< That MPI's launcher, as a path, or as a name on the PATH.
    std::span<const Part> parts;
    bool hasOpenMpi5; ///< Version 5 or later.
};

const Build& ThisBuild();
} // namespace lockstep::tools
