#include "Base/Errors.h"
#include "Base/Text.h"
#include "Base/Worker.h"
#include "Graph/Initializers.h"
#include "Graph/VariableFields.h"
#include "Lockstep/Function.h"

#include <algorithm>

using namespace lockstep;

VariableFields::VariableFields(CNTK::VariableKind kind, NDShape shape, DataType dataType, std::wstring name,
                               std::wstring uid)
    : kind(kind), shape(std::move(shape)), dataType(dataType), name(std::move(name)), uid(std::move(uid))
{
    const bool isRoundedByCast = dataType == DataType::Float16 && kind == CNTK::VariableKind::Output;
    if ((dataType != DataType::Unknown || kind == CNTK::VariableKind::Input) && !isRoundedByCast)
        RequireReal(dataType);
    if (std::ranges::count(this->shape.Dimensions(), size_t{0}) != 0)
        ThrowInvalidArgument("a variable cannot have the shape {}: every dimension must be at least 1",
                             Describe(this->shape));
}

void VariableFields::TakeTypeOf(const VariableFields& other)
{
    shape = other.shape;
    dataType = other.dataType;
    dynamicAxes = other.dynamicAxes;
    isSparse = other.isSparse;
    needsGradient = other.needsGradient;
    firmness = other.firmness;
    guess = other.guess;
}

bool VariableFields::HasTypeOf(const VariableFields& other) const
{
    return shape == other.shape && dataType == other.dataType && dynamicAxes == other.dynamicAxes &&
           isSparse == other.isSparse && needsGradient == other.needsGradient && firmness == other.firmness &&
           guess == other.guess;
}

Variable lockstep::NewVariable(CNTK::VariableKind kind, const NDShape& shape, DataType dataType,
                               const std::wstring& name)
{
    Variable variable;
    const bool isOutput = kind == CNTK::VariableKind::Output; // Its function will give it a uid.
    const auto& fields = Access::FieldsPointer(variable) = std::make_shared<VariableFields>(
        kind, shape, dataType, name, isOutput ? L"" : CurrentWorker().NewUid(VariableKindName(kind)));
    fields->needsGradient = kind == CNTK::VariableKind::Parameter;
    fields->firmness = kind == CNTK::VariableKind::Constant ? Firmness::Constant : Firmness::Firm;
    return variable;
}

Variable lockstep::NewVariableLike(CNTK::VariableKind kind, const Variable& model, const std::wstring& name)
{
    Variable variable = NewVariable(kind, model.Shape(), model.GetDataType(), name);
    Access::Fields(variable).TakeTypeOf(Access::Fields(model));
    return variable;
}

void lockstep::LearnShape(const Variable& variable, NDShape shape)
{
    const NDShape& known = variable.Shape();
    if (variable.IsOutput() || !(known.HasInferredDimension() || known.IsUnknown()) || shape.IsUnknown())
        return;
    for (size_t axis = 0; axis < shape.Rank(); ++axis)
    {
        if (!known.IsUnknown() && axis < known.Rank() && known[axis] != NDShape::InferredDimension)
            shape[axis] = known[axis];
        else if (shape[axis] == NDShape::FreeDimension)
            shape[axis] = NDShape::InferredDimension;
    }
    if (shape != known)
        Access::Fields(variable).shape = std::move(shape);
}

namespace CNTK
{
const wchar_t* VariableKindName(VariableKind variableKind)
{
    constexpr std::array names{L"Input", L"Output", L"Parameter", L"Constant", L"Placeholder"};
    return names.at(static_cast<size_t>(variableKind));
}

Variable::Variable(const FunctionPtr& function)
{
    if (!function)
        ThrowInvalidArgument("a null FunctionPtr was used as a variable");
    *this = function->Output();
}

Variable::Variable(VariableKind kind, const NDArrayViewPtr& value, const std::wstring& name)
{
    if (!value)
        ThrowInvalidArgument("the value of a {} is null", ToUtf8(VariableKindName(kind)));
    if (value->IsSparse())
        ThrowNotSupportedYet("a sparse parameter or constant");
    if (kind == VariableKind::Parameter && value->IsReadOnly())
        ThrowInvalidArgument("a Parameter cannot be made from a read-only view: pass a DeepClone(false) of it");
    *this = NewVariable(kind, value->Shape(), value->GetDataType(), name);
    m_fields->value = value;
}

Variable::Variable(VariableKind kind, const NDShape& shape, DataType dataType, const ParameterInitializer& initializer,
                   const DeviceDescriptor& device, const std::wstring& name)
    : Variable(NewVariable(kind, shape, dataType, name))
{
    m_fields->initializer = WithSeed(initializer);
    m_fields->device = device;
}

Variable::Variable(VariableKind expected, const Variable& variable) : Variable(variable)
{
    if (Kind() != expected)
        ThrowInvalidArgument("{} is not a {}", Describe(variable), ToUtf8(VariableKindName(expected)));
}

Variable::operator FunctionPtr() const
{
    return m_owner ? AsComposite(m_owner, m_owner->Name()) : Combine({*this});
}

VariableFields& Variable::Fields() const
{
    if (!m_fields)
        ThrowLogicError("a default-constructed Variable was used before anything was assigned to it");
    return *m_fields;
}

const NDShape& Variable::Shape() const
{
    return Fields().shape;
}

const std::vector<Axis>& Variable::DynamicAxes() const
{
    return Fields().dynamicAxes;
}

VariableKind Variable::Kind() const
{
    return Fields().kind;
}

DataType Variable::GetDataType() const
{
    return Fields().dataType;
}

const std::wstring& Variable::Name() const
{
    return Fields().name;
}

const std::wstring& Variable::Uid() const
{
    return Fields().uid;
}

bool Variable::IsSparse() const
{
    return Fields().isSparse;
}

bool Variable::NeedsGradient() const
{
    return Fields().needsGradient;
}

bool Variable::HasBatchAxis() const
{
    return std::ranges::count(DynamicAxes(), Axis::DefaultBatchAxis()) != 0;
}

NDArrayViewPtr Variable::GetValue() const
{
    if (!IsParameter() && !IsConstant())
        ThrowLogicError("{} has no value: only parameters and constants do", Describe(*this));
    const std::scoped_lock lock(m_fields->valueMutex);
    if (!m_fields->value)
    {
        if (Shape().HasUnboundDimension() || Shape().IsUnknown() || GetDataType() == DataType::Unknown)
            ThrowLogicError("{} has no value until an operator has inferred its dimensions and element type",
                            Describe(*this));
        auto value = std::make_shared<NDArrayView>(GetDataType(), Shape(), DeviceDescriptor::CPUDevice());
        Initialize(*value, m_fields->initializer);
        m_fields->value = OnDevice(value, m_fields->device);
    }
    return m_fields->value;
}

void Variable::SetValue(const NDArrayViewPtr& value)
{
    if (!value)
        ThrowInvalidArgument("SetValue: the new value of {} is null", Describe(*this));
    LearnShape(*this, value->Shape());
    GetValue()->CopyFrom(*value);
    RecordValueUpdate();
}

void Variable::RecordValueUpdate()
{
    ++Fields().timeStamp;
}

size_t Variable::CurrentValueTimeStamp() const
{
    return Fields().timeStamp;
}

std::wstring Variable::AsString() const
{
    std::wstring axes;
    for (const Axis& axis : DynamicAxes())
        axes += std::wstring(axes.empty() ? L"" : L", ") + (axis.IsBatchAxis()     ? L"#"
                                                            : axis.IsDynamicAxis() ? L"*"
                                                                                   : L"???");
    return VariableKindName(Kind()) + (L"('" + (Name().empty() ? Uid() : Name())) + L"', " + Shape().AsString() +
           L", [" + axes + L"])";
}

Variable InputVariable(const NDShape& shape, bool isSparse, DataType dataType, bool needsGradient,
                       const std::wstring& name, const std::vector<Axis>& dynamicAxes)
{
    const size_t count = dynamicAxes.size();
    const bool isUsual =
        count == 0 || (dynamicAxes.back().IsBatchAxis() && count == (dynamicAxes[0].IsSequenceAxis() ? 2U : 1U));
    if (!isUsual)
        ThrowInvalidArgument("InputVariable '{}': the dynamic axes must be none, the batch axis, or a sequence axis "
                             "and then the batch axis",
                             ToUtf8(name));
    Variable input = NewVariable(VariableKind::Input, shape, dataType, name);
    VariableFields& fields = Access::Fields(input);
    fields.dynamicAxes = dynamicAxes;
    fields.isSparse = isSparse;
    fields.needsGradient = needsGradient;
    return input;
}

Variable PlaceholderVariable(const NDShape& shape, DataType dataType, const std::wstring& name,
                             const std::vector<Axis>& dynamicAxes)
{
    Variable placeholder = NewVariable(VariableKind::Placeholder, shape, dataType, name);
    Access::Fields(placeholder).dynamicAxes = dynamicAxes;
    return placeholder;
}

Variable OutputVariable(const NDShape& shape, DataType dataType, const std::vector<Axis>& dynamicAxes,
                        bool needsGradient, const std::wstring& name)
{
    Variable output = NewVariable(VariableKind::Output, shape, dataType, name);
    Access::Fields(output).dynamicAxes = dynamicAxes;
    Access::Fields(output).needsGradient = needsGradient;
    return output;
}

Constant Constant::CloneAs(DataType dataType) const
{
    const auto copy = std::make_shared<NDArrayView>(dataType, Shape(), DeviceDescriptor::CPUDevice());
    ReadElements(*Value(), 0, Shape().TotalSize(), dataType, WritableBytesOf(*copy));
    return {OnDevice(copy, Value()->Device())->Alias(Value()->IsReadOnly()), Name()};
}

size_t Internal::NewUniqueId()
{
    return CurrentWorker().nextUid++;
}
} // namespace CNTK
