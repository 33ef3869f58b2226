#include "Graph/Variable.h"

#include "Base/Errors.h"
#include "Base/Text.h"
#include "Base/Worker.h"
#include "Graph/Initializers.h"
#include "Graph/ValueWatcher.h"
#include "Lockstep/Function.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>

namespace lockstep
{
// The state that all copies of one Variable share.
struct VariableImpl
{
    static VariableImpl& Of(const Variable& variable)
    {
        if (!variable.m_impl)
            ThrowLogicError("a default-constructed Variable was used before anything was assigned to it");
        return *variable.m_impl;
    }

    static VariableImpl& Create(Variable& variable) { return *(variable.m_impl = std::make_shared<VariableImpl>()); }
    static void SetOwner(Variable& output, CNTK::FunctionPtr owner) { output.m_owner = std::move(owner); }

    CNTK::VariableKind kind = CNTK::VariableKind::Input;
    VariableType type;
    std::wstring name;
    std::wstring uid;
    NDShape declaredShape = NDShape::Unknown();
    std::wstring outerUid; // Empty unless this is a block's placeholder.
    size_t timesReplaced = 0;
    std::atomic<size_t> uses = 0;

    // A parameter or constant has a value, or an initializer that makes the value on first use.
    std::mutex valueMutex;
    NDArrayViewPtr value;
    CNTK::ParameterInitializer initializer;
    DeviceDescriptor device = DeviceDescriptor::CPUDevice();
    std::atomic<size_t> timeStamp = 0;
};

namespace
{
VariableType StoredType(CNTK::VariableKind kind, const NDShape& shape, DataType dataType)
{
    const bool isParameter = kind == CNTK::VariableKind::Parameter;
    return {shape, dataType, {}, false, isParameter, isParameter ? TypePriority::Fixed : TypePriority::Constant};
}

NDArrayViewPtr NewValueFor(const Variable& stored, const DeviceDescriptor& device)
{
    if (stored.Shape().HasUnboundDimension() || stored.Shape().IsUnknown() || stored.GetDataType() == DataType::Unknown)
        ThrowLogicError("{} has no value until an operator has inferred its dimensions and element type",
                        Describe(stored));
    return std::make_shared<NDArrayView>(stored.GetDataType(), stored.Shape(), device);
}
} // namespace

VariableType& TypeOf(const Variable& variable)
{
    return VariableImpl::Of(variable).type;
}

NDShape& DeclaredShapeOf(const Variable& output)
{
    return VariableImpl::Of(output).declaredShape;
}

size_t& TimesReplaced(const Variable& placeholder)
{
    return VariableImpl::Of(placeholder).timesReplaced;
}

std::atomic<size_t>& UsesOf(const Variable& variable)
{
    return VariableImpl::Of(variable).uses;
}

Variable NewVariable(CNTK::VariableKind kind, const VariableType& type, const std::wstring& name)
{
    Variable variable;
    VariableImpl& impl = VariableImpl::Create(variable);
    impl.kind = kind;
    impl.type = type;
    impl.name = name;
    if (kind != CNTK::VariableKind::Output) // An output gets its uid from its function.
        impl.uid = CurrentWorker().NewUid(VariableKindName(kind));
    const bool isRoundedByCast = type.dataType == DataType::Float16 && kind == CNTK::VariableKind::Output;
    if ((type.dataType != DataType::Unknown || kind == CNTK::VariableKind::Input) && !isRoundedByCast)
        RequireReal(type.dataType);
    if (std::ranges::count(type.shape.Dimensions(), size_t{0}) != 0)
        ThrowInvalidArgument("a variable cannot have the shape {}: every dimension must be at least 1",
                             Describe(type.shape));
    return variable;
}

Variable CopyOfLeaf(const Variable& leaf)
{
    VariableImpl& from = VariableImpl::Of(leaf);
    Variable copy = NewVariable(from.kind, from.type, from.name);
    VariableImpl& to = VariableImpl::Of(copy);
    const std::scoped_lock lock(from.valueMutex);
    to.value = from.value ? from.value->DeepClone() : nullptr;
    to.initializer = from.initializer;
    to.device = from.device;
    return copy;
}

void LearnShape(const Variable& variable, NDShape shape)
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
        TypeOf(variable).shape = std::move(shape);
}

void MatchOperand(const Variable& placeholder, const Variable& operand)
{
    VariableImpl& impl = VariableImpl::Of(placeholder);
    impl.type = TypeOf(operand);
    impl.type.typePriority = std::max(impl.type.typePriority, TypePriority::BlockOperand);
    impl.outerUid = OutermostUid(operand);
}

const std::wstring& OutermostUid(const Variable& variable)
{
    const VariableImpl& impl = VariableImpl::Of(variable);
    return impl.outerUid.empty() ? impl.uid : impl.outerUid;
}

void SetUid(const Variable& variable, std::wstring uid)
{
    VariableImpl::Of(variable).uid = std::move(uid);
}

void SetOwner(Variable& output, CNTK::FunctionPtr owner)
{
    VariableImpl::SetOwner(output, std::move(owner));
}

bool HasReadOnlyValue(const Variable& variable)
{
    const NDArrayViewPtr& value = VariableImpl::Of(variable).value;
    return value && value->IsReadOnly();
}

void RecordValueUpdate(const Variable& stored)
{
    ++VariableImpl::Of(stored).timeStamp;
}
} // namespace lockstep

using namespace lockstep;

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

Variable::Variable(const NDShape& shape, VariableKind varType, DataType dataType, const NDArrayViewPtr& value,
                   bool needsGradient, const std::vector<Axis>& dynamicAxes, bool isSparse, const std::wstring& name,
                   const std::wstring& uid)
{
    if (varType == VariableKind::Parameter || varType == VariableKind::Constant)
    {
        *this = Variable(varType, value, name);
        if (Shape() != shape || GetDataType() != dataType || !dynamicAxes.empty() || isSparse)
            ThrowInvalidArgument("{} must be dense, have no dynamic axes, and have the shape and element type of its "
                                 "value",
                                 Describe(*this));
        if (needsGradient && IsConstant())
            ThrowInvalidArgument("{} cannot need a gradient: make it a parameter", Describe(*this));
        m_impl->type.needsGradient = needsGradient;
    }
    else if (value)
        ThrowInvalidArgument("the variable '{}' cannot have a value: only parameters and constants do", ToUtf8(name));
    else if (varType == VariableKind::Input)
        *this = InputVariable(shape, isSparse, dataType, needsGradient, name, dynamicAxes);
    else
        *this = NewVariable(varType, {shape, dataType, dynamicAxes, isSparse, needsGradient}, name);
    m_impl->uid = uid;
}

Variable::Variable(VariableKind kind, const NDArrayViewPtr& value, const std::wstring& name)
{
    if (!value)
        ThrowInvalidArgument("the value of a {} is null", ToUtf8(VariableKindName(kind)));
    if (value->IsSparse())
        ThrowNotSupportedYet("a sparse parameter or constant");
    if (kind == VariableKind::Parameter && value->IsReadOnly())
        ThrowInvalidArgument("a Parameter cannot be made from a read-only view: pass a DeepClone(false) of it");
    *this = NewVariable(kind, StoredType(kind, value->Shape(), value->GetDataType()), name);
    m_impl->value = value;
}

Variable::Variable(VariableKind kind, const NDShape& shape, DataType dataType, const ParameterInitializer& initializer,
                   const DeviceDescriptor& device, const std::wstring& name)
    : Variable(NewVariable(kind, StoredType(kind, shape, dataType), name))
{
    m_impl->initializer = WithSeed(initializer);
    m_impl->device = device;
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

const NDShape& Variable::Shape() const
{
    return TypeOf(*this).shape;
}

const std::vector<Axis>& Variable::DynamicAxes() const
{
    return TypeOf(*this).dynamicAxes;
}

VariableKind Variable::Kind() const
{
    return VariableImpl::Of(*this).kind;
}

DataType Variable::GetDataType() const
{
    return TypeOf(*this).dataType;
}

const std::wstring& Variable::Name() const
{
    return VariableImpl::Of(*this).name;
}

const std::wstring& Variable::Uid() const
{
    return VariableImpl::Of(*this).uid;
}

bool Variable::IsSparse() const
{
    return TypeOf(*this).isSparse;
}

bool Variable::NeedsGradient() const
{
    return TypeOf(*this).needsGradient;
}

bool Variable::HasBatchAxis() const
{
    return std::ranges::count(DynamicAxes(), Axis::DefaultBatchAxis()) != 0;
}

NDArrayViewPtr Variable::GetValue() const
{
    if (!IsParameter() && !IsConstant())
        ThrowLogicError("{} has no value: only parameters and constants do", Describe(*this));
    const std::scoped_lock lock(m_impl->valueMutex);
    if (!m_impl->value)
    {
        const NDArrayViewPtr value = NewValueFor(*this, DeviceDescriptor::CPUDevice());
        Initialize(*value, m_impl->initializer);
        m_impl->value = OnDevice(value, m_impl->device);
    }
    return m_impl->value;
}

void Variable::SetValue(const NDArrayViewPtr& value)
{
    if (!value)
        ThrowInvalidArgument("SetValue: the new value of {} is null", Describe(*this));
    LearnShape(*this, value->Shape());
    std::unique_lock lock(m_impl->valueMutex);
    const NDArrayViewPtr storage = m_impl->value ? m_impl->value : NewValueFor(*this, m_impl->device);
    storage->CopyFrom(*value);
    m_impl->value = storage; // An initializer that has not run yet now never will.
    lock.unlock();
    RecordValueUpdate();
}

void Variable::RecordValueUpdate()
{
    lockstep::RecordValueUpdate(*this);
    if (const auto watcher = ValueWatcher.load())
        watcher(*this);
}

size_t Variable::CurrentValueTimeStamp() const
{
    return VariableImpl::Of(*this).timeStamp;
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
    return NewVariable(VariableKind::Input, {shape, dataType, dynamicAxes, isSparse, needsGradient}, name);
}

Variable PlaceholderVariable(const NDShape& shape, DataType dataType, const std::wstring& name,
                             const std::vector<Axis>& dynamicAxes)
{
    return NewVariable(VariableKind::Placeholder, {shape, dataType, dynamicAxes}, name);
}

Variable OutputVariable(const NDShape& shape, DataType dataType, const std::vector<Axis>& dynamicAxes,
                        bool needsGradient, const std::wstring& name)
{
    return NewVariable(VariableKind::Output, {shape, dataType, dynamicAxes, false, needsGradient}, name);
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
