// A function, a learner, a source and a communicator as a user would write them. Each is correct, unless one of its
// faults has been planted.
#pragma once

#include <CNTKLibrary.h>
#include <Lockstep/UserFormat.h>

#include <unistd.h>

#include <numeric>
#include <random>
#include <set>

namespace planted
{
using namespace CNTK;
using Numbers = std::vector<double>;
using Values = std::unordered_map<Variable, ValuePtr>;

inline const DeviceDescriptor Cpu = DeviceDescriptor::CPUDevice();

/// The program's arguments, which name the faults and some other choices.
inline std::set<std::string> Words; // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

inline bool Has(const char* word)
{
    return Words.contains(word);
}

inline DataType ElementType()
{
    return Has("double") ? DataType::Double : DataType::Float;
}

inline Numbers NumbersOf(const NDArrayViewPtr& view)
{
    const size_t size = view->Shape().TotalSize();
    if (view->GetDataType() == DataType::Double)
        return {view->DataBuffer<double>(), view->DataBuffer<double>() + size};
    return {view->DataBuffer<float>(), view->DataBuffer<float>() + size};
}

inline NDArrayViewPtr ViewOf(const NDShape& shape, const Numbers& numbers, DataType type = ElementType())
{
    const std::vector<float> floats(numbers.begin(), numbers.end());
    return type == DataType::Double ? NDArrayView(shape, numbers).DeepClone(Cpu)
                                    : NDArrayView(shape, floats).DeepClone(Cpu);
}

struct Formula
{
    double (*value)(double x);
    double (*derivative)(double x);
};

inline double InFloat(double x)
{
    const volatile auto rounded = static_cast<float>(x);
    return rounded;
}

/// The first has a kink at 0. The others are hard for finite differences in other ways.
inline Formula ChosenFormula()
{
    if (Has("cancelling"))
        return {[](double x) { return InFloat(x + 4096) - 4096; }, [](double /*x*/) { return 1.0; }};
    if (Has("offset"))
        return {[](double x) { return 1e6 + x / 1000; }, [](double /*x*/) { return 0.001; }};
    if (Has("rippling"))
        return {[](double x) { return x + std::sin(3000 * x) / 3000; },
                [](double x) { return 1 + std::cos(3000 * x); }};
    if (Has("float-inside"))
        return {[](double x) { return InFloat(std::tanh(InFloat(x))); },
                [](double x) { return InFloat(1 - std::pow(std::tanh(x), 2)); }};
    if (Has("steps"))
        return {[](double x) { return std::floor(8 * x); }, [](double /*x*/) { return 0.0; }};
    return {[](double x) { return x > 0 ? std::sin(x) : x / 10; }, [](double x) { return x > 0 ? std::cos(x) : 0.1; }};
}

class Activation final : public Function
{
public:
    explicit Activation(const Variable& x) : Function({x}) {}
    const std::wstring& OpName() const override { return m_opName; }

    void Backward(const BackPropStatePtr& state, const Values& ofOutputs, Values& ofOperands) override
    {
        const ValuePtr operand = state->SavedForwardPropValues().at(Inputs()[0]);
        const Numbers x = NumbersOf(operand->Data());
        Numbers gradient = NumbersOf(ofOutputs.at(Output())->Data());
        const Formula formula = ChosenFormula();
        for (size_t i = 0; i < x.size(); ++i)
            gradient[i] = (Has("no-chain-rule") ? 1 : gradient[i]) *
                          (Has("wrong-branch") && x[i] < 0 ? 1 : formula.derivative(x[i]));
        for (double& element : gradient)
            element *= Has("slightly-steep") ? 1.03 : 1;
        gradient.back() = Has("wrong-last") ? 0 : gradient.back();
        if (!Has("null-gradient"))
            ofOperands[Inputs()[0]] = std::make_shared<Value>(ViewOf(operand->Shape(), gradient), operand->Mask());
    }

private:
    void InferOutputs(std::vector<Variable>& outputs) override
    {
        outputs.push_back(OutputVariable(Inputs()[0].Shape(), ElementType(), Inputs()[0].DynamicAxes()));
    }

    BackPropStatePtr Forward(const std::vector<ValuePtr>& operands, Values& outputs, const DeviceDescriptor& device,
                             const std::unordered_set<Variable>& /*retained*/) override
    {
        Numbers y = NumbersOf(operands[0]->Data());
        std::ranges::transform(y, y.begin(), ChosenFormula().value);
        y.front() += Has("noisy") ? static_cast<double>(++m_calls) / 1000 : 0;
        outputs[Output()] = std::make_shared<Value>(ViewOf(operands[0]->Shape(), y));
        return std::make_shared<BackPropState>(shared_from_this(), device, Values{{Inputs()[0], operands[0]}});
    }

    std::wstring m_opName = L"Activation";
    size_t m_calls = 0;
};

/// It has momentum, a decaying rate, and a counter that matters only after a thousand updates.
class Descent final : public Learner
{
public:
    explicit Descent(const std::vector<Parameter>& parameters)
        : Learner(parameters, LearningRateSchedule(std::vector{0.05, 0.01}, 100000))
    {
        for (const Parameter& parameter : parameters)
            m_velocities.emplace_back(*ViewOf(parameter.Shape(), Numbers(parameter.Shape().TotalSize())));
    }

    bool Update(std::unordered_map<Parameter, NDArrayViewPtr>& gradients, size_t samples, bool /*sweepEnd*/) override
    {
        for (size_t p = 0; p < m_parameters.size(); ++p)
        {
            const Numbers gradient = NumbersOf(gradients.at(m_parameters[p]));
            Numbers weights = NumbersOf(m_parameters[p].Value());
            Numbers velocity = NumbersOf(m_velocities[p].Value<NDArrayView>().Alias());
            for (size_t i = 0; i < weights.size(); ++i)
            {
                velocity[i] = velocity[i] / 2 + gradient[i] / static_cast<double>(samples);
                weights[i] -= LearningRate() * velocity[i] / (m_updates < 1000 ? 1 : 2);
            }
            m_velocities[p] = *ViewOf(m_parameters[p].Shape(), velocity);
            m_parameters[p].SetValue(ViewOf(m_parameters[p].Shape(), weights));
        }
        m_sampleCount += samples;
        ++m_updates;
        return true;
    }

    void ResetSmoothedGradients() override {}

    Dictionary CreateCheckpoint() override
    {
        Dictionary checkpoint;
        checkpoint.Add(L"updates", m_updates, L"process", static_cast<int>(getpid()));
        if (!Has("omits-momentum"))
            checkpoint.Add(L"velocities", m_velocities);
        if (!Has("omits-count"))
            checkpoint.Add(L"samples", m_sampleCount);
        return checkpoint;
    }

    void RestoreFromCheckpoint(const Dictionary& checkpoint) override
    {
        if (Has("cannot-restore"))
            return Learner::RestoreFromCheckpoint(checkpoint);
        if (Has("crashes"))
            _exit(3);
        m_velocities = checkpoint.GetOrElse(L"velocities", m_velocities);
        m_sampleCount = checkpoint.GetOrElse(L"samples", m_sampleCount);
        m_updates = Has("ignores-counter") ? m_updates : checkpoint[L"updates"].Value<size_t>();
    }

private:
    std::vector<DictionaryValue> m_velocities;
    size_t m_updates = 0;
};

constexpr size_t SweepSize = 40;

inline Numbers SampleAt(size_t index)
{
    return {std::sin(static_cast<double>(index)), std::cos(static_cast<double>(3 * index))};
}

/// It reads three sweeps, each in an order of its own.
class Points final : public MinibatchSource
{
public:
    const std::unordered_set<StreamInformation>& StreamInfos() override { return m_streams; }

    const std::unordered_map<StreamInformation, MinibatchData>& GetNextMinibatch(
        size_t /*sequences*/, size_t size, size_t workers, size_t rank, const DeviceDescriptor& /*device*/) override
    {
        m_minibatch.clear();
        if (m_sweep == 3)
            return m_minibatch;
        std::vector<size_t> order(planted::SweepSize);
        std::iota(order.begin(), order.end(), size_t{0});
        std::ranges::shuffle(order, std::mt19937_64(m_sweep + (Has("order-by-worker") ? rank : 0)));
        size = std::min(size, order.size() - m_next);
        const size_t first = Has("whole-for-all") ? 0 : size * rank / workers;
        const size_t end = Has("whole-for-all") ? size : size * (rank + 1) / workers;
        Numbers own;
        for (size_t i = first; i < end - (Has("drops-one") && rank == 1 ? 1 : 0); ++i)
            std::ranges::copy(SampleAt(order[m_next + i]), std::back_inserter(own));
        m_next = (m_next + size) % order.size();
        m_sweep += m_next == 0 ? 1 : 0;
        m_minibatch[*m_streams.begin()] = {std::make_shared<Value>(ViewOf({2, 1, own.size() / 2}, own)), own.size() / 2,
                                           m_next == 0};
        return m_minibatch;
    }

    Dictionary GetCheckpointState() const override
    {
        Dictionary state;
        if (!Has("no-state"))
            state.Add(L"next", m_next);
        if (!Has("no-state") && !Has("omits-sweep"))
            state.Add(L"sweep", m_sweep);
        return state;
    }

    void RestoreFromCheckpoint(const Dictionary& state) override
    {
        m_next = state.GetOrElse(L"next", m_next);
        m_sweep = state.GetOrElse(L"sweep", m_sweep);
    }

private:
    std::unordered_set<StreamInformation> m_streams{{L"x", 0, StorageFormat::Dense, ElementType(), {2}}};
    std::unordered_map<StreamInformation, MinibatchData> m_minibatch;
    size_t m_next = 0;
    size_t m_sweep = 0;
};

/// The same points for a built-in source, and sequences of several lengths in a sparse stream.
class PointFormat final : public UserFormat
{
public:
    std::vector<StreamConfiguration> Streams() const override { return {{L"x", 2}, {L"words", 50, true}}; }
    size_t SequenceCount() const override { return SweepSize; }
    size_t Length(size_t sequence, size_t stream) const override { return stream == 0 ? 1 : 1 + sequence % 3; }

    void Read(size_t sequence, SequenceWriter& writer) const override
    {
        const Numbers sample = SampleAt(sequence + (Has("counts-reads") ? m_reads++ : 0));
        writer.Add(0, std::vector<float>(sample.begin(), sample.end()));
        for (size_t step = 0; step < Length(sequence, 1); ++step)
            writer.AddOneHot(1, sequence + step);
    }

private:
    mutable size_t m_reads = 0;
};

/// It implements only what it must, on top of the library's communicator.
class Relay final : public DistributedCommunicator
{
public:
    using WorkerSet = std::unordered_set<DistributedWorkerDescriptor>;

    const WorkerSet& Workers() const override { return m_inner->Workers(); }
    const DistributedWorkerDescriptor& CurrentWorker() const override { return m_inner->CurrentWorker(); }

    void AggregateInPlace(const std::vector<NDArrayViewPtr>& values, const WorkerSet& workers) override
    {
        m_inner->AggregateInPlace(Has("first-view-only") ? std::vector{values.front()} : values, workers);
        for (const NDArrayViewPtr& view : values)
        {
            Numbers sums = NumbersOf(view);
            for (double& sum : sums)
            {
                sum = Has("averages") ? sum / static_cast<double>(Workers().size()) : sum;
                sum = Has("narrows") ? InFloat(sum) : sum;
                sum *= Has("rounds-by-rank") && sum != std::floor(sum) && !CurrentWorker().IsMain() ? 1 + 1e-7 : 1;
            }
            view->CopyFrom(*ViewOf(view->Shape(), sums, view->GetDataType()));
        }
    }

    void Barrier() override
    {
        while (Has("hangs"))
            pause();
        if (!Has("no-barrier"))
            m_inner->Barrier();
    }

    void Gather(const Dictionary& input, std::vector<DictionaryPtr>& output, const WorkerSet& workers) override
    {
        m_inner->Gather(input, output, workers);
        if (Has("gathers-backwards"))
            std::ranges::reverse(output);
    }

private:
    DistributedCommunicatorPtr m_inner = InitializeDistributed();
};
} // namespace planted
