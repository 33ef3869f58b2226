#include "Serialization/V1/Node.h"

#include "Base/Errors.h"
#include "Base/Text.h"

namespace lockstep::v1
{
Node& Use::Input(size_t index) const
{
    if (index >= node.inputs.size())
        ThrowRuntimeError("{} needs more than {} inputs", ToUtf8(node.operation), node.inputs.size());
    return *node.inputs[index];
}

Variable Use::operator[](size_t index) const
{
    Input(index).isUsed = true;
    return Input(index).variable;
}

std::vector<Variable> Use::All() const
{
    std::vector<Variable> all;
    all.reserve(node.inputs.size());
    for (size_t i = 0; i < node.inputs.size(); ++i)
        all.push_back((*this)[i]);
    return all;
}

Variable Use::Reshaped(size_t index, const NDShape& shape) const
{
    Variable& variable = Input(index).variable;
    if (variable.Shape() == shape)
        return (*this)[index];
    if (Input(index).isUsed || !(variable.IsParameter() || variable.IsConstant()))
        return CNTK::Reshape((*this)[index], shape);
    const CNTK::NDArrayViewPtr value = variable.GetValue()->AsShape(shape);
    variable = variable.IsParameter() ? Variable(CNTK::Parameter(value, variable.Name()))
                                      : CNTK::Constant(value, variable.Name());
    return (*this)[index];
}

Variable Use::Constant(const CNTK::NDArrayViewPtr& value, const NDShape& shape) const
{
    const CNTK::NDArrayViewPtr shaped = value->AsShape(shape);
    return CNTK::Constant(device == shaped->Device() ? shaped : shaped->DeepClone(device), name);
}

CNTK::Axis AxisOf(int number)
{
    switch (number)
    {
    case 0: return CNTK::Axis::AllStaticAxes();
    case -1: return CNTK::Axis::AllAxes();
    case -2: return CNTK::Axis::OperandSequenceAxis();
    case -3: return CNTK::Axis::DefaultBatchAxis();
    default:
        if (number < 0 || number > 64)
            ThrowRuntimeError("there is no axis {}", number);
        return CNTK::Axis(number - 1);
    }
}
} // namespace lockstep::v1
