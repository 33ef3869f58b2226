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
    RequireReal(dataType);
    if (std::ranges::count(this->shape.Dimensions(), size_t{0}) != 0)
        ThrowInvalidArgument("a variable cannot have the shape {}: every dimension must be at least 1",
                             Describe(this->shape));
}

namespace CNTK
{
namespace
{
std::shared_ptr<VariableFields> NewLeaf(VariableKind kind, const NDShape& shape, DataType dataType,
                                        const std::wstring& name)
{
    auto fields =
        std::make_shared<VariableFields>(kind, shape, dataType, name, CurrentWorker().NewUid(VariableKindName(kind)));
    fields->needsGradient = kind == VariableKind::Parameter;
    return fields;
}
} // namespace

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
    m_fields = NewLeaf(kind, value->Shape(), value->GetDataType(), name);
    m_fields->value = value;
}

Variable::Variable(VariableKind kind, const NDShape& shape, DataType dataType, const ParameterInitializer& initializer,
                   const DeviceDescriptor& device, const std::wstring& name)
    : m_fields(NewLeaf(kind, shape, dataType, name))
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
        if (Shape().HasUnboundDimension())
            ThrowLogicError("{} has no value until an operator has inferred its dimensions", Describe(*this));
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
        axes += std::wstring(axes.empty() ? L"" : L", ") + (axis.IsBatchAxis() ? L"#" : L"*");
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
    Variable input;
    const auto& fields = Access::FieldsPointer(input) = NewLeaf(VariableKind::Input, shape, dataType, name);
    fields->dynamicAxes = dynamicAxes;
    fields->isSparse = isSparse;
    fields->needsGradient = needsGradient;
    return input;
}

Variable PlaceholderVariable(const NDShape& /*shape*/, const std::vector<Axis>& /*dynamicAxes*/)
{
    ThrowNotSupportedYet("PlaceholderVariable");
}
} // namespace CNTK
