// The update rules' loops. Highway includes this file once for each instruction set.
#include "Backends/Cpu/Updates.h"

#include "Backends/Cpu/Parallel.h"

#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "Backends/Cpu/Updates.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace lockstep::cpu::HWY_NAMESPACE
{
namespace
{
template <typename T>
struct UpdateLoop
{
    const UpdateCall& call;
    Range range;

    template <UpdateRule Rule, bool IsPlain, bool HasNoise>
    void Run() const
    {
        const UpdateCoefficients<T> coefficients = call.coefficients.As<T>();
        UpdateTensors<T> tensors = call.Tensors<T>();
        if (!HasNoise)
            tensors.noise = nullptr;
        const size_t end = range.end;
#pragma omp simd if (!HasNoise) // Drawing the noise takes far longer than this.
        for (size_t i = range.begin; i < end; ++i)
            UpdateWeight<Rule, IsPlain>(coefficients, tensors, i);
    }

    template <UpdateRule Rule>
    void operator()() const
    {
        if (call.IsPlain())
            Run<Rule, true, false>();
        else if (call.noise)
            Run<Rule, false, true>();
        else
            Run<Rule, false, false>();
    }
};

template <UpdateSum Sum, typename T>
double SumOfBlock(const UpdateCall& call, size_t block)
{
    const UpdateCoefficients<T> coefficients = call.coefficients.As<T>();
    const UpdateTensors<T> tensors = call.Tensors<T>();
    const size_t end = std::min(call.count, (block + 1) * SumBlock);
    std::array<double, SumLanes> lanes{};
    double* totals = lanes.data();
    for (size_t first = block * SumBlock; first < end; first += SumLanes)
    {
        const size_t width = std::min(SumLanes, end - first);
#pragma omp simd
        for (size_t lane = 0; lane < width; ++lane)
            totals[lane] += UpdateTerm<Sum>(coefficients, tensors, first + lane);
    }
    return std::accumulate(lanes.begin(), lanes.end(), 0.0);
}

template <UpdateSum Sum>
double SumOfBlock(const UpdateCall& call, size_t block)
{
    return call.element == DataType::Float ? SumOfBlock<Sum, float>(call, block) : SumOfBlock<Sum, double>(call, block);
}

double SumOfTerms(const UpdateCall& call, UpdateSum sum, size_t block)
{
    if (sum == UpdateSum::Squares)
        return SumOfBlock<UpdateSum::Squares>(call, block);
    return sum == UpdateSum::AdaGradMultipliers ? SumOfBlock<UpdateSum::AdaGradMultipliers>(call, block)
                                                : SumOfBlock<UpdateSum::RmsPropMultipliers>(call, block);
}

void UpdateRange(const UpdateCall& call, Range range)
{
    if (call.element == DataType::Float)
        WithUpdateRule(call.rule, UpdateLoop<float>{call, range});
    else
        WithUpdateRule(call.rule, UpdateLoop<double>{call, range});
}
} // namespace
} // namespace lockstep::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lockstep::cpu
{
namespace
{
HWY_EXPORT(SumOfTerms);
HWY_EXPORT(UpdateRange);

double Total(const UpdateCall& call, UpdateSum sum)
{
    ParallelFor(TaskCount(call.count), call.Blocks(), 1, [&](size_t /*task*/, Range blocks) {
        for (size_t block = blocks.begin; block < blocks.end; ++block)
            call.scratch[block] = HWY_DYNAMIC_DISPATCH(SumOfTerms)(call, sum, block);
    });
    return std::accumulate(call.scratch, call.scratch + call.Blocks(), 0.0);
}
} // namespace

void Update(const UpdateCall& call)
{
    RequireReal(call.element);
    UpdateCall settled = call;
    if (!settled.Settle([&](UpdateSum sum) { return Total(settled, sum); }))
        return;
    ParallelFor(TaskCount(call.count), call.count, Storage::Alignment,
                [&](size_t /*task*/, Range range) { HWY_DYNAMIC_DISPATCH(UpdateRange)(settled, range); });
}
} // namespace lockstep::cpu
#endif
