// Operators that are out of scope. They exist so that programs link, and throw when they are called.
#include "Base/Errors.h"
#include "Lockstep/SequenceOperators.h"

using namespace lockstep;

// NOLINTBEGIN(readability-named-parameter)
namespace CNTK
{
FunctionPtr LatticeSequenceWithSoftmax(const Variable&, const Variable&, const Variable&, const Variable&,
                                       const std::wstring&, const std::wstring&, const std::wstring&,
                                       const std::wstring&, const std::wstring&, float, float, bool, bool, float, float,
                                       float, float, const std::wstring&)
{
    ThrowLogicError("LatticeSequenceWithSoftmax: lattice training is out of scope for Lockstep");
}

} // namespace CNTK
// NOLINTEND(readability-named-parameter)
