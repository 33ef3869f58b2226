// Operators that are declared so that programs build, and that say so when they are called.
#include "Base/Errors.h"
#include "Lockstep/SequenceOperators.h"

using namespace lockstep;

// NOLINTBEGIN(readability-named-parameter)
namespace CNTK
{
FunctionPtr PastValue(const Variable&, const Variable&, size_t, const std::wstring&)
{
    ThrowNotSupportedYet("PastValue");
}

FunctionPtr FutureValue(const Variable&, const Variable&, size_t, const std::wstring&)
{
    ThrowNotSupportedYet("FutureValue");
}

FunctionPtr OptimizedRNNStack(const Variable&, const Variable&, size_t, size_t, bool, const std::wstring&,
                              const std::wstring&)
{
    ThrowNotSupportedYet("OptimizedRNNStack");
}

FunctionPtr ToSequence(const Variable&, const std::wstring&, const std::wstring&)
{
    ThrowNotSupportedYet("ToSequence");
}

FunctionPtr ToSequence(const Variable&, const Variable&, const std::wstring&, const std::wstring&)
{
    ThrowNotSupportedYet("ToSequence");
}

FunctionPtr ToSequenceLike(const Variable&, const Variable&, const std::wstring&)
{
    ThrowNotSupportedYet("ToSequenceLike");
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

FunctionPtr Sequence::IsFirst(const Variable&, const std::wstring&)
{
    ThrowNotSupportedYet("Sequence::IsFirst");
}

FunctionPtr Sequence::IsLast(const Variable&, const std::wstring&)
{
    ThrowNotSupportedYet("Sequence::IsLast");
}

FunctionPtr Sequence::First(const Variable&, const std::wstring&)
{
    ThrowNotSupportedYet("Sequence::First");
}

FunctionPtr Sequence::Last(const Variable&, const std::wstring&)
{
    ThrowNotSupportedYet("Sequence::Last");
}

FunctionPtr Sequence::ReduceSum(const Variable&, const std::wstring&)
{
    ThrowNotSupportedYet("Sequence::ReduceSum");
}

FunctionPtr Sequence::ReduceMax(const Variable&, const std::wstring&)
{
    ThrowNotSupportedYet("Sequence::ReduceMax");
}

FunctionPtr Sequence::Softmax(const Variable&, const std::wstring&)
{
    ThrowNotSupportedYet("Sequence::Softmax");
}

FunctionPtr Sequence::Slice(const Variable&, int, int, const std::wstring&)
{
    ThrowNotSupportedYet("Sequence::Slice");
}

FunctionPtr Sequence::Where(const Variable&, const std::wstring&)
{
    ThrowNotSupportedYet("Sequence::Where");
}

FunctionPtr Sequence::Gather(const Variable&, const Variable&, const std::wstring&)
{
    ThrowNotSupportedYet("Sequence::Gather");
}

FunctionPtr Sequence::Gather(const Variable&, const Variable&, const std::pair<size_t, int>&, const std::wstring&)
{
    ThrowNotSupportedYet("Sequence::Gather");
}

FunctionPtr Sequence::Scatter(const Variable&, const Variable&, const std::wstring&)
{
    ThrowNotSupportedYet("Sequence::Scatter");
}

FunctionPtr Sequence::Scatter(const Variable&, const Variable&, const std::pair<size_t, int>&, const std::wstring&)
{
    ThrowNotSupportedYet("Sequence::Scatter");
}

FunctionPtr Sequence::BroadcastAs(const Variable&, const Variable&, const std::wstring&)
{
    ThrowNotSupportedYet("Sequence::BroadcastAs");
}

FunctionPtr Sequence::Unpack(const Variable&, double, bool, const std::wstring&)
{
    ThrowNotSupportedYet("Sequence::Unpack");
}

FunctionPtr Internal::IsWithin(const Variable&, int, const std::wstring&)
{
    ThrowNotSupportedYet("Internal::IsWithin");
}

FunctionPtr Internal::PackedIndex(const Variable&, const Variable&, const std::wstring&)
{
    ThrowNotSupportedYet("Internal::PackedIndex");
}

FunctionPtr Internal::GatherPacked(const Variable&, const Variable&, const std::wstring&)
{
    ThrowNotSupportedYet("Internal::GatherPacked");
}

FunctionPtr Internal::ScatterPacked(const Variable&, const Variable&, const Variable&, const std::wstring&)
{
    ThrowNotSupportedYet("Internal::ScatterPacked");
}

FunctionPtr Internal::Where(const Variable&, const std::pair<size_t, int>&, const std::wstring&)
{
    ThrowNotSupportedYet("Internal::Where");
}

FunctionPtr Internal::Gather(const Variable&, const Variable&, const std::wstring&)
{
    ThrowNotSupportedYet("Internal::Gather");
}

FunctionPtr Internal::Gather(const Variable&, const Variable&, const std::pair<size_t, int>&, const std::wstring&)
{
    ThrowNotSupportedYet("Internal::Gather");
}

FunctionPtr Internal::Scatter(const Variable&, const Variable&, const std::wstring&)
{
    ThrowNotSupportedYet("Internal::Scatter");
}

FunctionPtr Internal::Scatter(const Variable&, const Variable&, const std::pair<size_t, int>&, const std::wstring&)
{
    ThrowNotSupportedYet("Internal::Scatter");
}
} // namespace CNTK
// NOLINTEND(readability-named-parameter)
