// Operators that are declared so that programs build, and that say so when they are called.
#include "Base/Errors.h"
#include "Lockstep/Operators.h"

using lockstep::ThrowNotSupportedYet;

// NOLINTBEGIN(readability-named-parameter)
namespace CNTK
{
FunctionPtr Slice(const Variable&, const std::vector<Axis>&, const std::vector<int>&, const std::vector<int>&,
                  const std::wstring&)
{
    ThrowNotSupportedYet("Slice");
}

FunctionPtr PastValue(const Variable&, const Variable&, size_t, const std::wstring&)
{
    ThrowNotSupportedYet("PastValue");
}

FunctionPtr Sequence::Last(const Variable&, const std::wstring&)
{
    ThrowNotSupportedYet("Sequence::Last");
}
} // namespace CNTK
// NOLINTEND(readability-named-parameter)
