// How a RuleLearner applies its coefficients: to whole parameters, to a rank's share of them, or to a table's rows.
#include "Backends/Cpu/Updates.h"
#include "Learners/RuleLearner.h"
#include "Runtime/Execution.h"
#include "Tensor/RandomViews.h"

#include <bit>

namespace lockstep
{
// On the host and with CNTK's generator, so that a seed gives CNTK's noise on every device.
const std::byte* RuleLearner::DrawNoise(size_t parameter, double deviation)
{
    if (m_noise.empty())
    {
        size_t bytes = 0;
        for (const Parameter& each : m_parameters)
            bytes = std::max(bytes, ByteSize(each.GetDataType(), each.Shape()));
        const auto buffer = std::make_shared<Storage>(bytes);
        m_noise.reserve(m_parameters.size());
        for (const Parameter& each : m_parameters)
            m_noise.push_back(Access::Make<NDArrayView>(each.GetDataType(), each.Shape(), buffer, size_t{0}));
    }
    NDArrayView& noise = *m_noise[parameter];
    FillNormal(noise, 0, deviation, NoiseSeed(), HUGE_VAL);
    const DeviceDescriptor& device = m_scratch[parameter].Device();
    if (!IsGpu(device))
        return BytesOf(noise);
    Workspace& staging =
        m_noiseOnDevice && m_noiseOnDevice->Device() == device ? *m_noiseOnDevice : m_noiseOnDevice.emplace(device);
    const size_t bytes = ByteSize(noise.GetDataType(), noise.Shape());
    CopyBytes({staging.Reserve(bytes), device}, {BytesOf(noise)}, bytes);
    return staging.Data();
}

void RuleLearner::PrepareCalls(const auto& gradientOf, double samples)
{
    const UpdateCoefficients<double> coefficients = CoefficientsFor(samples);
    m_calls.clear();
    m_nonFinite.reset();
    for (const auto& [index, elements, state] : m_state.Pieces())
    {
        const Parameter& parameter = m_parameters[index];
        const size_t offset = elements.begin * DataTypeSize(parameter.GetDataType());
        m_calls.push_back({m_settings.rule, coefficients, parameter.GetDataType(), elements.Size(),
                           WritableBytesOf(*parameter.Value()) + offset, gradientOf(index) + offset, state->Data(),
                           nullptr, m_settings.averagesMultipliers});
    }
}

void RuleLearner::Step(const GradientMap& gradients, double samples)
{
    m_state.Divide(nullptr);
    PrepareCalls([&](size_t i) { return BytesOf(GradientOf(gradients, m_parameters[i])); }, samples);
    RunCalls(samples);
}

bool RuleLearner::UpdateFrom(GradientBuckets& gradients, size_t samples, bool sweepEnd,
                             const std::shared_ptr<const Shards>& shards, const WaitContext& wait)
{
    if (!BeginUpdate(samples))
        return false;
    m_state.Divide(shards);
    if (!MovesOnlyRowsInUse(shards != nullptr))
        gradients.MakeAllDense();
    PrepareCalls([&](size_t i) { return gradients.GradientMemory(i); }, static_cast<double>(samples));
    for (size_t piece = 0; piece < m_calls.size(); ++piece)
        if (gradients.RowsOf(m_state.Pieces()[piece].parameter))
            m_calls[piece].count = 0;
    if (shards)
        SumOverSlices(shards->Group(), wait);
    for (size_t i = 0; i < m_parameters.size(); ++i)
        if (RowGradient* rows = gradients.RowsOf(i))
            MoveRows(i, rows->Merged(), static_cast<double>(samples));
    RunCalls(static_cast<double>(samples));
    CountUpdate(samples, sweepEnd);
    return true;
}

bool RuleLearner::HasAliasedWeights() const
{
    std::vector<std::pair<const std::byte*, size_t>> places;
    for (const Parameter& parameter : m_parameters)
        if (const size_t bytes = ByteSize(parameter.GetDataType(), parameter.Shape()); bytes != 0)
            places.emplace_back(BytesOf(*parameter.Value()), bytes);
    std::ranges::sort(places);
    const auto overlap = [](const auto& low, const auto& high) { return low.first + low.second > high.first; };
    return std::ranges::adjacent_find(places, overlap) != places.end();
}

// A sum over a parameter's elements would round differently in slices, every rank would draw all the noise, and
// a few rows are cheaper to send than a table is to share.
std::unique_ptr<SharedUpdate> RuleLearner::TryToShare(const ProcessGroup& group, GradientBuckets& gradients) const
{
    const bool hasNoise = std::ranges::any_of(Access::Spans(m_additionalOptions.gaussianNoiseInjectionStdDev),
                                              [](const auto& span) { return span.second > 0; });
    const bool movesRows =
        MovesOnlyRowsInUse(false) && std::ranges::any_of(gradients.Buckets(), &compiler::Bucket::isTable);
    if (IsGpu(gradients.Device()) || ClipsNorm() || m_settings.averagesMultipliers || hasNoise || movesRows ||
        HasAliasedWeights())
        return nullptr;
    return SharedUpdate::TryFor(group, gradients, StateCount(m_settings.rule));
}

void RuleLearner::UpdateTogether(SharedUpdate& shared, const GradientBuckets& gradients, size_t samples, bool sweepEnd,
                                 NonFiniteCheck& watch, const WaitContext& wait)
{
    BeginUpdate(samples);
    m_state.Share(shared.State(), shared.OwnElements(), shared.TakeFreshState());
    PrepareCalls([&](size_t i) { return gradients.GradientMemory(i); }, static_cast<double>(samples));
    shared.UpdateOwnSlice(m_calls);
    shared.CollectWeights(m_calls, watch, wait);
    EndStep(static_cast<double>(samples));
    CountUpdate(samples, sweepEnd);
}

bool RuleLearner::ClipsNorm() const
{
    return std::isfinite(m_additionalOptions.gradientClippingThresholdPerSample) &&
           !m_additionalOptions.gradientClippingWithTruncation;
}

// Whether a gradient of zero changes neither a weight nor its state.
bool RuleLearner::MovesOnlyRowsInUse(bool isSharded) const
{
    const CNTK::AdditionalLearningOptions& options = m_additionalOptions;
    return (m_settings.rule == UpdateRule::Sgd ||
            (m_settings.rule == UpdateRule::AdaGrad && !m_settings.averagesMultipliers && !isSharded)) &&
           options.l1RegularizationWeight <= 0 && options.l2RegularizationWeight <= 0 &&
           GetCurrentTrainingParameterValue(options.gaussianNoiseInjectionStdDev) <= 0;
}

void RuleLearner::MoveRows(size_t parameter, const RowList& gradient, double samples)
{
    if (gradient.count == 0)
        return;
    Workspace& scratch = m_scratch[parameter];
    const GradientKernels& kernels = GradientKernels::Of(scratch.Device());
    std::byte* const table = WritableBytesOf(*m_parameters[parameter].Value());
    std::byte* const stateTable =
        StateCount(m_settings.rule) == 0 ? nullptr : m_state.Pieces()[parameter].memory->Data();
    RowList weights = gradient;
    weights.rows = (m_rows ? *m_rows : m_rows.emplace(scratch.Device())).Reserve(2 * std::bit_ceil(gradient.Bytes()));
    RowList state = gradient;
    state.rows = weights.rows + weights.Bytes();

    UpdateCall call{m_settings.rule,  CoefficientsFor(samples),
                    gradient.element, gradient.count * gradient.width,
                    weights.rows,     gradient.rows,
                    state.rows};
    if (call.ScratchSize() != 0)
        call.scratch = scratch.Reserve<double>(std::bit_ceil(call.ScratchSize()));
    kernels.ReadRows(table, weights);
    if (stateTable)
        kernels.ReadRows(stateTable, state);
    Apply(call, parameter);
    kernels.WriteRows(weights, table);
    if (stateTable)
        kernels.WriteRows(state, stateTable);
}

void RuleLearner::Apply(const UpdateCall& call, size_t parameter)
{
    if (const DeviceDescriptor& device = m_scratch[parameter].Device(); IsGpu(device))
        BackendFor(device).Update(call);
    else if (!cpu::UpdateAndCheck(call))
        m_nonFinite = std::min(parameter, m_nonFinite.value_or(parameter));
}

void RuleLearner::Run(size_t piece)
{
    UpdateCall& call = m_calls[piece];
    if (call.count == 0)
        return;
    const size_t parameter = m_state.Pieces()[piece].parameter;
    if (call.ScratchSize() != 0)
        call.scratch = m_scratch[parameter].Reserve<double>(call.ScratchSize());
    Apply(call, parameter);
}

// The multipliers are those of the clipped gradient, so the two sums cannot travel together.
void RuleLearner::SumOverSlices(const ProcessGroup& group, const WaitContext& wait)
{
    if (!ClipsNorm() && !m_settings.averagesMultipliers)
        return;
    const size_t count = m_parameters.size();
    Storage& totals = m_totals ? *m_totals : m_totals.emplace(2 * count * sizeof(double), m_scratch.front().Device());
    totals.Clear();
    auto* squares = reinterpret_cast<double*>(totals.Data());
    double* multipliers = squares + count;

    const auto assign = [&](UpdateSlice::Task task) {
        for (size_t piece = 0; piece < m_calls.size(); ++piece)
        {
            const size_t i = m_state.Pieces()[piece].parameter;
            m_calls[piece].slice = {task, squares + i, multipliers + i, m_parameters[i].Shape().TotalSize()};
        }
    };
    const auto addUp = [&](UpdateSlice::Task task, double* sums) {
        assign(task);
        for (size_t piece = 0; piece < m_calls.size(); ++piece)
            Run(piece);
        DeviceCollectives& collectives = group.CollectivesFor(totals.Device());
        collectives.StartAllReduce(sums, count, ReduceType::Double, wait);
        collectives.FinishReductions(wait);
    };
    if (ClipsNorm())
        addUp(UpdateSlice::Task::AddSquares, squares);
    if (m_settings.averagesMultipliers)
        addUp(UpdateSlice::Task::AddMultipliers, multipliers);
    assign(UpdateSlice::Task::Update);
}

void RuleLearner::RunCalls(double samples)
{
    const double deviation = GetCurrentTrainingParameterValue(m_additionalOptions.gaussianNoiseInjectionStdDev);
    const std::vector<LearnerState::Piece>& pieces = m_state.Pieces();
    for (size_t i = 0, piece = 0; i < m_parameters.size(); ++i)
    {
        const std::byte* noise = nullptr;
        for (; piece < pieces.size() && pieces[piece].parameter == i; ++piece)
        {
            UpdateCall& call = m_calls[piece];
            if (deviation > 0 && call.count != 0)
            {
                noise = noise ? noise : DrawNoise(i, deviation);
                call.noise = noise + pieces[piece].elements.begin * DataTypeSize(call.element);
            }
            Run(piece);
        }
        // Every parameter uses up a seed, whichever ranks update it.
        if (deviation > 0 && m_parameters[i].Shape().TotalSize() != 0)
            ++NoiseSeed();
    }
    EndStep(samples);
}

void RuleLearner::EndStep(double samples)
{
    if (m_settings.rule == UpdateRule::Momentum) // CNTK reports no other rule's.
        Report(L"Momentum", m_settings.momentum, m_reportedMomentum);
    for (Parameter& parameter : m_parameters)
        parameter.RecordValueUpdate();
    m_smoothedCount = NextSmoothedCount(samples);
}
} // namespace lockstep
