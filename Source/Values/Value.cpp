#include "Base/Errors.h"
#include "Base/Text.h"
#include "Values/ValueLayout.h"

using namespace lockstep;

namespace CNTK
{
const size_t Value::OneHotSkip;

Value::Value(const NDArrayViewPtr& data, const NDMaskPtr& mask) : m_data(data), m_mask(mask)
{
    if (!data)
        ThrowInvalidArgument("Value: the data is null");
    const NDShape& shape = data->Shape();
    if (mask &&
        (mask->Shape().Rank() > shape.Rank() || shape.SubShape(shape.Rank() - mask->Shape().Rank()) != mask->Shape()))
        ThrowInvalidArgument("Value: the data's shape {} does not end in the mask's, {}", Describe(shape),
                             Describe(mask->Shape()));
}

Value::~Value() = default;

NDArrayViewPtr Value::Data() const
{
    if (!m_data)
        ThrowRuntimeError("a Value was used after Erase");
    return m_data;
}

void Value::Erase()
{
    m_data = nullptr;
    m_mask = nullptr;
}

ValuePtr Value::DeepClone(bool readOnly) const
{
    auto clone = std::make_shared<Value>(Data()->DeepClone(readOnly), Mask() ? Mask()->DeepClone() : nullptr);
    clone->m_origin = m_origin;
    return clone;
}

ValuePtr Value::Alias(bool readOnly) const
{
    auto alias = std::make_shared<Value>(Data()->Alias(readOnly), Mask() ? Mask()->Alias() : nullptr);
    alias->m_origin = m_origin;
    return alias;
}

void Value::CopyFrom(const Value& source)
{
    Data()->CopyFrom(*source.Data());
    if (m_mask && source.Mask())
        m_mask->CopyFrom(*source.Mask());
    else
        m_mask = source.Mask() ? source.Mask()->DeepClone() : nullptr;
}

std::wstring Value::AsString() const
{
    return ToWide(fmt::format("Value({}, {}, {})", Describe(Shape()), DataTypeName(GetDataType()), Describe(Device())));
}
} // namespace CNTK
