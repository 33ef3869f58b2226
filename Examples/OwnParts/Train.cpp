// A function and a learner of one's own, in a small data-parallel training. This command vets both:
//
//     lockstep commit -- own-parts
#include <CNTKLibrary.h>

#include <cmath>
#include <iostream>

using namespace cntk;

namespace
{
using Values = std::unordered_map<Variable, ValuePtr>;

// A tensor may be on a GPU, so both classes compute on copies.
NDArrayViewPtr OnHost(const NDArrayViewPtr& view)
{
    return view->DeepClone(DeviceDescriptor::CPUDevice());
}

// The activation x / sqrt(1 + x * x).
class Squash final : public Function
{
public:
    explicit Squash(const Variable& x) : Function({x}) {}

    const std::wstring& OpName() const override { return m_opName; }
    FunctionPtr Clone(const std::vector<Variable>& operands) override { return std::make_shared<Squash>(operands[0]); }

    void Backward(const BackPropStatePtr& state, const Values& ofOutputs, Values& ofOperands) override
    {
        const ValuePtr operand = state->SavedForwardPropValues().at(Inputs()[0]);
        const NDArrayViewPtr saved = OnHost(operand->Data());
        const NDArrayViewPtr gradient = OnHost(ofOutputs.at(Output())->Data());
        const auto* x = saved->DataBuffer<float>();
        auto* g = gradient->WritableDataBuffer<float>();
        for (size_t i = 0; i < gradient->Shape().TotalSize(); ++i)
            g[i] /= std::pow(1 + x[i] * x[i], 1.5F);
        ofOperands[Inputs()[0]] = std::make_shared<Value>(gradient, operand->Mask());
    }

private:
    void InferOutputs(std::vector<Variable>& outputs) override
    {
        const Variable x = Inputs()[0];
        outputs.push_back(OutputVariable(x.Shape(), x.GetDataType(), x.DynamicAxes()));
    }

    BackPropStatePtr Forward(const std::vector<ValuePtr>& operands, Values& outputs, const DeviceDescriptor& device,
                             const std::unordered_set<Variable>& /*retained*/) override
    {
        const NDArrayViewPtr result = OnHost(operands[0]->Data());
        auto* y = result->WritableDataBuffer<float>();
        for (size_t i = 0; i < result->Shape().TotalSize(); ++i)
            y[i] /= std::sqrt(1 + y[i] * y[i]);
        outputs[Output()] = std::make_shared<Value>(result, operands[0]->Mask());
        return std::make_shared<BackPropState>(shared_from_this(), device, Values{{Inputs()[0], operands[0]}});
    }

    std::wstring m_opName = L"Squash";
};

// Gradient descent with momentum. The checkpoint holds all that Update remembers, including the counts.
class HeavyBall final : public Learner
{
public:
    HeavyBall(const std::vector<Parameter>& parameters, const LearningRateSchedule& rate) : Learner(parameters, rate)
    {
        for (const Parameter& parameter : parameters)
            m_velocities.emplace_back(NDArrayView(0.0F, parameter.Shape(), DeviceDescriptor::CPUDevice()));
    }

    bool Update(std::unordered_map<Parameter, NDArrayViewPtr>& gradients, size_t samples, bool sweepEnd) override
    {
        const auto rate = static_cast<float>(LearningRate());
        for (size_t p = 0; p < m_parameters.size(); ++p)
        {
            const NDArrayViewPtr weights = OnHost(m_parameters[p].Value());
            const NDArrayViewPtr sum = OnHost(gradients.at(m_parameters[p]));
            auto* w = weights->WritableDataBuffer<float>();
            auto* v = m_velocities[p].Value<NDArrayView>().WritableDataBuffer<float>();
            const auto* g = sum->DataBuffer<float>();
            for (size_t i = 0; i < weights->Shape().TotalSize(); ++i)
            {
                v[i] = 0.9F * v[i] + g[i] / static_cast<float>(samples);
                w[i] -= rate * v[i];
            }
            m_parameters[p].SetValue(weights);
        }
        m_sampleCount += samples;
        m_minibatchCount += 1;
        m_sweepCount += sweepEnd ? 1 : 0;
        return true;
    }

    void ResetSmoothedGradients() override
    {
        for (DictionaryValue& velocity : m_velocities)
            velocity.Value<NDArrayView>().SetValue(0.0F);
    }

    Dictionary CreateCheckpoint() override
    {
        Dictionary checkpoint;
        checkpoint.Add(L"velocities", m_velocities, L"samples", m_sampleCount, L"minibatches", m_minibatchCount,
                       L"sweeps", m_sweepCount);
        return checkpoint;
    }

    void RestoreFromCheckpoint(const Dictionary& checkpoint) override
    {
        m_velocities = checkpoint[L"velocities"].Value<std::vector<DictionaryValue>>();
        m_sampleCount = checkpoint[L"samples"].Value<size_t>();
        m_minibatchCount = checkpoint[L"minibatches"].Value<size_t>();
        m_sweepCount = checkpoint[L"sweeps"].Value<size_t>();
    }

private:
    std::vector<DictionaryValue> m_velocities;
};

void Train()
{
    const Variable x = InputVariable({2}, DataType::Float);
    const Variable y = InputVariable({1}, DataType::Float);
    const Parameter first({16, 2}, DataType::Float, UniformInitializer(1, 1));
    const Parameter bias({16}, DataType::Float, UniformInitializer(1, 2));
    const Parameter second({1, 16}, DataType::Float, UniformInitializer(0.1, 3));
    const FunctionPtr hidden = AsComposite(std::make_shared<Squash>(Times(first, x) + bias));
    const FunctionPtr model = Times(second, hidden);
    const FunctionPtr loss = SquaredError(model, y);
    const LearnerPtr learner = std::make_shared<HeavyBall>(model->Parameters(), LearningRateSchedule(0.02));
    const TrainerPtr trainer = CreateTrainer(model, loss, {DataParallelDistributedLearner(learner)});

    constexpr size_t minibatchSize = 32;
    const DeviceDescriptor device = DeviceDescriptor::UseDefaultDevice();
    for (size_t step = 0; step < 200; ++step)
    {
        // Each worker feeds its share of the minibatch, which is empty if there are more workers than samples.
        const WorkerShare share = ShareOfWorker(minibatchSize);
        std::vector<float> points;
        std::vector<float> heights;
        for (size_t i = share.first; i < share.first + share.count; ++i)
        {
            const auto sample = static_cast<float>(step * minibatchSize + i);
            points.insert(points.end(), {std::sin(sample), std::cos(3 * sample)});
            heights.push_back(std::sin(sample) * std::cos(3 * sample));
        }
        Values feed;
        if (share.count != 0)
            feed = {{x, Value::CreateBatch(x.Shape(), points, device)},
                    {y, Value::CreateBatch(y.Shape(), heights, device)}};
        trainer->TrainMinibatch(feed, false, device);
    }
    if (WorkerRank() == 0)
        std::cout << "loss: " << trainer->PreviousMinibatchLossAverage() << "\n";
}
} // namespace

int main()
{
    try
    {
        RunWorkers(Train);
    }
    catch (const std::exception& error)
    {
        std::cerr << error.what() << "\n";
        return 1;
    }
}
