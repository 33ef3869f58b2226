#include "Collectives/Abort.h"

#include "Base/Profile/Profile.h"
#include "Base/Worker.h"
#include "Collectives/Mpi/MpiLifetime.h"

#include <cstdio>
#include <cstdlib>

namespace lockstep
{
void AbortJob(const std::exception_ptr& failure)
{
    std::fflush(nullptr);
    try
    {
        if (failure)
            std::rethrow_exception(failure);
        Log(CNTK::TraceLevel::Error, "std::terminate was called");
    }
    catch (const std::exception& error)
    {
        Log(CNTK::TraceLevel::Error, error.what());
    }
    catch (...)
    {
        Log(CNTK::TraceLevel::Error, "an exception that is not a std::exception was not caught");
    }
    FinishProfile();
    AbortMpi(EXIT_FAILURE);
    std::_Exit(EXIT_FAILURE);
}

void AbortJobOnTerminate()
{
    std::set_terminate([] { AbortJob(std::current_exception()); });
}
} // namespace lockstep
