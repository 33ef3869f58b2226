#include "Training/RuleLearner.h"

#include "Base/Errors.h"
#include "Runtime/Execution.h"
#include "Tensor/RandomViews.h"

namespace lockstep
{
namespace
{
using Schedule = CNTK::TrainingParameterSchedule<double>;

std::string DescribeSchedule(std::string_view name, const Schedule& schedule)
{
    std::string text = fmt::format("a {} for minibatches of {}, by {}, of", name, schedule.GetMinibatchSize(),
                                   schedule.IsSweepBased() ? "sweeps" : "samples");
    for (const auto& [end, value] : Access::Spans(schedule))
        text += fmt::format(" {} (until {})", value, end);
    return text + "\n";
}

double MeantFor(const Schedule& schedule, double samples)
{
    return CNTK::Learner::IsCompatibleMode(schedule) ? samples : static_cast<double>(schedule.GetMinibatchSize());
}

bool IsAdam(UpdateRule rule)
{
    return rule == UpdateRule::Adam || rule == UpdateRule::Adamax;
}

bool HasCount(UpdateRule rule)
{
    return IsAdam(rule) || rule == UpdateRule::FsAdaGrad || rule == UpdateRule::RmsProp;
}
} // namespace

RuleLearner::RuleLearner(const std::vector<Parameter>& parameters, const CNTK::LearningRateSchedule& rate,
                         RuleSettings settings, const CNTK::AdditionalLearningOptions& options)
    : BuiltInLearner(parameters, rate, options,
                     {StateCount(settings.rule), HasCount(settings.rule), settings.averagesMultipliers}),
      m_settings(std::move(settings))
{
    const double threshold = options.gradientClippingThresholdPerSample;
    if (std::isnan(threshold) || threshold < 0)
        ThrowInvalidArgument("the clipping threshold is {}, but must be at least 0, or infinite for no clipping",
                             threshold);
    if (!std::isfinite(options.l1RegularizationWeight) || !std::isfinite(options.l2RegularizationWeight))
        ThrowInvalidArgument("the regularization weights are {} and {}, but must be finite",
                             options.l1RegularizationWeight, options.l2RegularizationWeight);
    m_scratch.reserve(parameters.size());
    for (const Parameter& parameter : parameters)
        m_scratch.emplace_back(parameter.Value()->Device());
}

std::string RuleLearner::Description() const
{
    constexpr std::array names{"SGD",       "momentum SGD", "Nesterov", "AdaGrad", "AdaDelta",
                               "FSAdaGrad", "Adam",         "Adamax",   "RMSProp"};
    const UpdateCoefficients<double>& fixed = m_settings.fixed;
    const CNTK::AdditionalLearningOptions& options = m_additionalOptions;
    return fmt::format("{} with unit gain {}, epsilon {}, a mean multiplier {} and compatible mode {}\n",
                       names.at(static_cast<size_t>(m_settings.rule)), m_settings.unitGain, fixed.epsilon,
                       m_settings.averagesMultipliers, IsCompatibleMode()) +
           fmt::format("steps that change by {} or {}, from {} to {}\n", fixed.growth, fixed.shrinkage, fixed.leastStep,
                       fixed.greatestStep) +
           fmt::format("L1 {}, L2 {} and clipping at {} by {}\n", options.l1RegularizationWeight,
                       options.l2RegularizationWeight, options.gradientClippingThresholdPerSample,
                       options.gradientClippingWithTruncation ? "truncation" : "norm") +
           DescribeSchedule("learning rate", m_learningRateSchedule) +
           DescribeSchedule("momentum", m_settings.momentum) +
           DescribeSchedule("variance momentum", m_settings.varianceMomentum) +
           DescribeSchedule("noise", options.gaussianNoiseInjectionStdDev);
}

double RuleLearner::MomentumFor(const CNTK::MomentumSchedule& schedule, double samples) const
{
    return std::pow(GetCurrentTrainingParameterValue(schedule), samples / MeantFor(schedule, samples));
}

// FSAdaGrad counts the samples that it remembers, and the others count updates.
double RuleLearner::NextSmoothedCount(double samples) const
{
    if (m_settings.rule != UpdateRule::FsAdaGrad)
        return m_smoothedCount + 1;
    const double memory = MomentumFor(m_settings.varianceMomentum, samples);
    return memory * m_smoothedCount + (1 - memory) * samples;
}

UpdateCoefficients<double> RuleLearner::CoefficientsFor(double samples) const
{
    UpdateCoefficients<double> c = m_settings.fixed;
    const double divisor = IsCompatibleMode() ? samples : 1;
    c.gradientScale = 1 / divisor;
    c.rate = LearningRate() * divisor / MeantFor(m_learningRateSchedule, samples);
    c.momentum = MomentumFor(m_settings.momentum, samples);
    c.gain = m_settings.unitGain ? 1 - c.momentum : 1;
    c.varianceMomentum = MomentumFor(m_settings.varianceMomentum, samples);

    // The options are meant for one sample, so they grow with the samples that a gradient is the sum of.
    const CNTK::AdditionalLearningOptions& options = m_additionalOptions;
    const double summed = samples / divisor;
    if (std::isfinite(options.gradientClippingThresholdPerSample))
        (options.gradientClippingWithTruncation ? c.elementBound : c.normBound) =
            options.gradientClippingThresholdPerSample * summed;
    c.l2 = std::max(options.l2RegularizationWeight, 0.0) * summed;
    c.l1 = std::max(options.l1RegularizationWeight, 0.0) * summed * std::abs(c.rate);

    const double count = NextSmoothedCount(samples);
    c.targetSpread = std::sqrt(count);
    c.isFirst = count <= 1 ? 1 : 0;
    if (IsAdam(m_settings.rule))
        c.rate /= 1 - std::pow(c.momentum, count);
    if (m_settings.rule == UpdateRule::Adam)
        c.rate *= std::sqrt(1 - std::pow(c.varianceMomentum, count));
    if (!std::isfinite(c.rate) || !std::isfinite(c.momentum) || c.momentum < 0 || c.momentum > 1)
        ThrowInvalidArgument("Update: a learning rate of {} with a momentum of {} gives no usable step: the rate "
                             "must be finite, and a momentum from 0 to 1, or below 1 for Adam",
                             LearningRate(), GetCurrentTrainingParameterValue(m_settings.momentum));
    if (!std::isfinite(c.varianceMomentum) || c.varianceMomentum < 0 || c.varianceMomentum > 1)
        ThrowInvalidArgument("Update: the variance momentum is {}, but must be from 0 to 1",
                             GetCurrentTrainingParameterValue(m_settings.varianceMomentum));
    return c;
}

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

void RuleLearner::Step(const GradientMap& gradients, double samples)
{
    m_state.Divide(nullptr);
    PrepareCalls(gradients, samples);
    RunCalls(samples);
}

bool RuleLearner::UpdateShare(const std::shared_ptr<const Shards>& shards, const GradientMap& gradients, size_t samples,
                              bool sweepEnd, const Patience& patience)
{
    if (!BeginUpdate(samples))
        return false;
    m_state.Divide(shards);
    PrepareCalls(gradients, static_cast<double>(samples));
    SumOverSlices(shards->GetTeam(), patience);
    RunCalls(static_cast<double>(samples));
    CountUpdate(samples, sweepEnd);
    return true;
}

void RuleLearner::PrepareCalls(const GradientMap& gradients, double samples)
{
    const UpdateCoefficients<double> coefficients = CoefficientsFor(samples);
    m_calls.clear();
    for (const auto& [index, elements, state] : m_state.Pieces())
    {
        const Parameter& parameter = m_parameters[index];
        const size_t offset = elements.begin * DataTypeSize(parameter.GetDataType());
        m_calls.push_back({m_settings.rule, coefficients, parameter.GetDataType(), elements.Size(),
                           WritableBytesOf(*parameter.Value()) + offset,
                           BytesOf(GradientOf(gradients, parameter)) + offset, state->Data(), nullptr,
                           m_settings.averagesMultipliers});
    }
}

void RuleLearner::Run(size_t piece)
{
    UpdateCall& call = m_calls[piece];
    Workspace& scratch = m_scratch[m_state.Pieces()[piece].parameter];
    if (call.ScratchSize() != 0)
        call.scratch = scratch.Reserve<double>(call.ScratchSize());
    BackendFor(scratch.Device()).Update(call);
}

// The multipliers are those of the clipped gradient, so the two sums cannot travel together.
void RuleLearner::SumOverSlices(const Team& team, const Patience& patience)
{
    const bool clipsNorm = std::isfinite(m_additionalOptions.gradientClippingThresholdPerSample) &&
                           !m_additionalOptions.gradientClippingWithTruncation;
    if (!clipsNorm && !m_settings.averagesMultipliers)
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
        Reducer& reducer = team.ReducerOf(totals.Device());
        reducer.StartAllReduce(sums, count, Summand::Double, patience);
        reducer.FinishSums(patience);
    };
    if (clipsNorm)
        addUp(UpdateSlice::Task::AddSquares, squares);
    if (m_settings.averagesMultipliers)
        addUp(UpdateSlice::Task::AddMultipliers, multipliers);
    assign(UpdateSlice::Task::Update);
}

void RuleLearner::RunCalls(double samples)
{
    if (m_settings.rule == UpdateRule::Momentum) // CNTK reports no other rule's.
        Report(L"Momentum", m_settings.momentum, m_reportedMomentum);
    const double deviation = GetCurrentTrainingParameterValue(m_additionalOptions.gaussianNoiseInjectionStdDev);
    const std::vector<LearnerState::Piece>& pieces = m_state.Pieces();
    for (size_t i = 0, piece = 0; i < m_parameters.size(); ++i)
    {
        const std::byte* noise = nullptr;
        for (; piece < pieces.size() && pieces[piece].parameter == i; ++piece)
        {
            UpdateCall& call = m_calls[piece];
            if (call.count == 0)
                continue;
            if (deviation > 0)
            {
                noise = noise ? noise : DrawNoise(i, deviation);
                call.noise = noise + pieces[piece].elements.begin * DataTypeSize(call.element);
            }
            Run(piece);
        }
        // Every parameter uses up a seed, whichever ranks update it.
        if (deviation > 0 && m_parameters[i].Shape().TotalSize() != 0)
            ++NoiseSeed();
        m_parameters[i].RecordValueUpdate();
    }
    m_smoothedCount = NextSmoothedCount(samples);
}
} // namespace lockstep
