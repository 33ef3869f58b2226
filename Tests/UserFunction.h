// A user-defined operator, written as a CNTK program would write it.
#pragma once

#include <CNTKLibrary.h>

namespace support
{
using namespace CNTK;

/// x * x * x, in double, computed on the host.
class Cubed final : public Function
{
public:
    Cubed(const Variable& x, const std::wstring& name) : Function({x}, name) {}

    static FunctionPtr Of(const Variable& x) { return AsComposite(MakeSharedObject<Cubed>(x)); }

    const std::wstring& OpName() const override { return m_opName; }
    FunctionPtr Clone(const std::vector<Variable>& operands) override { return MakeSharedObject<Cubed>(operands[0]); }

    ValuePtr wrongResult;

private:
    using Values = std::unordered_map<Variable, ValuePtr>;

    template <typename T, typename... Arguments>
    friend std::shared_ptr<T> CNTK::MakeSharedObject(Arguments&&... arguments);

    explicit Cubed(const Variable& x) : Function({x}) {}

    void InferOutputs(std::vector<Variable>& outputs) override
    {
        const Variable x = Inputs()[0];
        outputs.push_back(OutputVariable(x.Shape(), x.GetDataType(), x.DynamicAxes()));
    }

    BackPropStatePtr Forward(const std::vector<ValuePtr>& operands, Values& outputs, const DeviceDescriptor& device,
                             const std::unordered_set<Variable>& /*retained*/) override
    {
        outputs[Output()] = wrongResult ? wrongResult : TimesSquare(1, *operands[0], *operands[0]);
        return std::make_shared<BackPropState>(shared_from_this(), device, Values{{Inputs()[0], operands[0]}});
    }

    void Backward(const BackPropStatePtr& state, const Values& rootGradients, Values& gradients) override
    {
        const Variable x = Inputs()[0];
        gradients[x] = TimesSquare(3, *rootGradients.at(Output()), *state->SavedForwardPropValues().at(x));
    }

    static ValuePtr TimesSquare(double scale, const Value& factor, const Value& x)
    {
        const NDArrayViewPtr product = factor.Data()->DeepClone(DeviceDescriptor::CPUDevice());
        const NDArrayViewPtr base = x.Data()->DeepClone(DeviceDescriptor::CPUDevice());
        for (size_t i = 0; i < base->Shape().TotalSize(); ++i)
            product->WritableDataBuffer<double>()[i] *= scale * std::pow(base->DataBuffer<double>()[i], 2);
        return std::make_shared<Value>(product, x.Mask());
    }

    std::wstring m_opName = L"Cubed";
};
} // namespace support
