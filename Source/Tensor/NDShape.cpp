#include "Lockstep/NDShape.h"

#include "Base/Errors.h"
#include "Base/Text.h"

#include <algorithm>

using namespace lockstep;

namespace CNTK
{
const NDShape& NDShape::Unknown()
{
    static const NDShape unknown(1, SIZE_MAX - 1);
    return unknown;
}

bool NDShape::HasInferredDimension() const
{
    return std::ranges::count(m_dimensions, size_t{InferredDimension}) != 0;
}

bool NDShape::HasFreeDimension() const
{
    return std::ranges::count(m_dimensions, size_t{FreeDimension}) != 0;
}

size_t NDShape::TotalSize() const
{
    if (HasUnboundDimension() || IsUnknown())
        ThrowRuntimeError("the shape {} has no size until all its dimensions are known", Describe(*this));
    size_t size = 1;
    for (const size_t dimension : m_dimensions)
        if (__builtin_mul_overflow(size, dimension, &size))
            ThrowRuntimeError("the shape {} has too many elements to count", Describe(*this));
    return size;
}

NDShape NDShape::SubShape(size_t beginAxisId, size_t endAxisId) const
{
    const size_t end = endAxisId == SIZE_MAX ? Rank() : endAxisId;
    if (beginAxisId > end || end > Rank())
        ThrowInvalidArgument("SubShape: the shape {} has no axes from {} up to {}", Describe(*this), beginAxisId, end);
    return std::vector<size_t>(m_dimensions.data() + beginAxisId, m_dimensions.data() + end);
}

NDShape NDShape::AppendShape(const NDShape& shape) const
{
    NDShape joined = *this;
    joined.m_dimensions.insert(joined.m_dimensions.end(), shape.m_dimensions.begin(), shape.m_dimensions.end());
    return joined;
}

std::wstring NDShape::AsString() const
{
    if (IsUnknown())
        return L"[???]";
    std::wstring text;
    for (const size_t dimension : m_dimensions)
    {
        if (!text.empty())
            text += L" x ";
        if (dimension == InferredDimension)
            text += L"?";
        else
            text += dimension == FreeDimension ? L"*" : std::to_wstring(dimension);
    }
    return L"[" + text + L"]";
}
} // namespace CNTK
