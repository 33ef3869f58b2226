// Operators that are declared so that programs build, and that say so when they are called.
#include "Base/Errors.h"
#include "Lockstep/SequenceOperators.h"

using namespace lockstep;

// NOLINTBEGIN(readability-named-parameter)
namespace CNTK
{
FunctionPtr OptimizedRNNStack(const Variable&, const Variable&, size_t, size_t, bool, const std::wstring&,
                              const std::wstring&)
{
    ThrowNotSupportedYet("OptimizedRNNStack");
}

FunctionPtr EditDistanceError(const Variable&, const Variable&, float, float, float, bool, const std::vector<size_t>&,
                              const std::wstring&)
{
    ThrowNotSupportedYet("EditDistanceError");
}

FunctionPtr ForwardBackward(const Variable&, const Variable&, size_t, int, const std::wstring&)
{
    ThrowNotSupportedYet("ForwardBackward");
}

FunctionPtr LabelsToGraph(const Variable&, const std::wstring&)
{
    ThrowNotSupportedYet("LabelsToGraph");
}

FunctionPtr LatticeSequenceWithSoftmax(const Variable&, const Variable&, const Variable&, const Variable&,
                                       const std::wstring&, const std::wstring&, const std::wstring&,
                                       const std::wstring&, const std::wstring&, float, float, bool, bool, float, float,
                                       float, float, const std::wstring&)
{
    ThrowLogicError("LatticeSequenceWithSoftmax: lattice training is out of scope for Lockstep");
}

} // namespace CNTK
// NOLINTEND(readability-named-parameter)
