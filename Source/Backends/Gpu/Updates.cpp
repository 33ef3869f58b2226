// The update rules as GPU kernels. Their sums stay on the device, so that an update never makes the host wait.
#include "Backends/Gpu/GpuBackend.h"
#include "Backends/Gpu/Sources.h"

#include <fmt/core.h>

#include <bit>

namespace lockstep
{
namespace
{
// These are the numeric arguments of a kernel that follow the thread count.
struct Settings
{
    uint64_t count;
    uint64_t clipsNorm;
    uint64_t multiplierCount; // It is 0 unless the rate is divided by the mean multiplier.
    UpdateCoefficients<double> coefficients;
};
using Words = std::array<uint64_t, sizeof(Settings) / sizeof(uint64_t)>;

// The pointers are the tensors, the scratch (two numbers, each block's sum and each lane's), and the two totals.
std::string UpdateSource(DataType element, const std::string& body)
{
    std::string coefficients;
    for (size_t word = offsetof(Settings, coefficients) / sizeof(uint64_t); word < Words().size(); ++word)
        coefficients += fmt::format("a.Real({}), ", 1 + word);
    return gpu::EachElement(element, 7, Words().size(),
                            fmt::format(R"(
{}
inline lockstep::UpdateTensors<T> TensorsOf(const Arguments& a) {{ return {{a.At(0), a.At(1), a.At(2), a.At(3), a.numbers[1]}}; }}
inline lockstep::UpdateCoefficients<T> CoefficientsOf(const Arguments& a)
{{
    lockstep::UpdateCoefficients<double> c{{{}}};
    if (a.numbers[2])
        c.ClipNorm(*a.At<double>(5));
    if (a.numbers[3])
        c.DivideByMeanMultiplier(*a.At<double>(6), a.numbers[3]);
    return c.As<T>();
}}
{})",
                                        gpu::WithoutHeaders(gpu::UpdateRulesText), coefficients, body));
}

constexpr const char* MoveWeight = R"(
inline void Element(const Arguments& a, Index i)
{{
    lockstep::UpdateWeight<lockstep::UpdateRule({}), {}>(CoefficientsOf(a), TensorsOf(a), i);
}}
)";

constexpr const char* SumLane = R"(
inline void Element(const Arguments& a, Index i)
{{
    using lockstep::SumBlock, lockstep::SumLanes;
    const auto coefficients = CoefficientsOf(a);
    const Index block = i / SumLanes, blocks = a.numbers[0] / SumLanes;
    double total = 0;
    for (Index k = block * SumBlock + i % SumLanes; k < (block + 1) * SumBlock && k < a.numbers[1]; k += SumLanes)
        total += lockstep::UpdateTerm<lockstep::UpdateSum({})>(coefficients, TensorsOf(a), k);
    a.At<double>(4)[2 + blocks + i] = total;
}}
)";

constexpr const char* SumRuns = R"(
inline void Element(const Arguments& a, Index i)
{
    T total = 0;
    for (Index k = 0; k < a.numbers[1]; ++k)
        total += a.At(0)[i * a.numbers[1] + k];
    a.At(1)[i] = a.numbers[2] ? a.At(1)[i] + total : total;
}
)";
} // namespace

void GpuBackend::Update(const UpdateCall& call) const
{
    MarkNonFinite(call);
    const auto lock = m_gpu.Lock();
    const std::optional<UpdateSlice>& slice = call.slice;
    double* const squares = slice ? slice->squares : call.scratch;
    double* const multipliers = slice ? slice->multipliers : call.averagesMultipliers ? call.scratch + 1 : nullptr;
    const std::array<void*, 7> pointers{call.weights, const_cast<void*>(call.gradients),
                                        call.state,   const_cast<void*>(call.noise),
                                        call.scratch, squares,
                                        multipliers};
    Settings settings{call.count, 0, 0, call.coefficients};
    const auto addUp = [&](UpdateSum sum, double* total) {
        auto* const lanes = Lookup({"update sum", call.element, static_cast<size_t>(sum)}, [&] {
            return UpdateSource(call.element, fmt::format(SumLane, static_cast<int>(sum)));
        });
        auto* const runs =
            Lookup({"sum runs", DataType::Double, 0}, [] { return gpu::EachElement(DataType::Double, 2, 2, SumRuns); });
        double* blocks = call.scratch + 2;
        ForEach(lanes, call.Blocks() * SumLanes, pointers, std::bit_cast<Words>(settings));
        ForEach(runs, call.Blocks(), std::array<void*, 2>{blocks + call.Blocks(), blocks},
                std::array<uint64_t, 2>{SumLanes, 0});
        ForEach(runs, 1, std::array<void*, 2>{blocks, total}, std::array<uint64_t, 2>{call.Blocks(), slice ? 1U : 0U});
    };
    if (slice && slice->task == UpdateSlice::Task::AddSquares)
        return addUp(UpdateSum::Squares, squares);
    if (call.ClipsNorm() && !slice)
        addUp(UpdateSum::Squares, squares);
    settings.clipsNorm = call.ClipsNorm() ? 1 : 0;
    if (slice && slice->task == UpdateSlice::Task::AddMultipliers)
        return addUp(call.Multipliers(), multipliers);
    if (call.averagesMultipliers && !slice)
        addUp(call.Multipliers(), multipliers);
    settings.multiplierCount = call.averagesMultipliers ? call.WholeCount() : 0;
    auto* const move =
        Lookup({call.IsPlain() ? "plain update" : "update", call.element, static_cast<size_t>(call.rule)}, [&] {
            return UpdateSource(call.element, fmt::format(MoveWeight, static_cast<int>(call.rule), call.IsPlain()));
        });
    ForEach(move, call.count, pointers, std::bit_cast<Words>(settings));
}
} // namespace lockstep
