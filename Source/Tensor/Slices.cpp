// Slices of an NDArrayView, which share its storage.
#include "Base/Errors.h"
#include "Base/Text.h"
#include "Tensor/Elements.h"

using namespace lockstep;

namespace CNTK
{
NDArrayViewPtr NDArrayView::SliceView(const std::vector<size_t>& startOffset, const std::vector<size_t>& extent,
                                      bool readOnly) const
{
    const auto refuse = [&](std::string_view reason) {
        ThrowInvalidArgument("SliceView: {} at {} of {} {}", Describe(NDShape(extent)), Describe(NDShape(startOffset)),
                             Describe(*this), reason);
    };
    if (IsSparse())
        ThrowNotSupportedYet("a slice of a sparse view");
    if (startOffset.size() != m_shape.Rank() || extent.size() > m_shape.Rank())
        refuse("needs an offset on every axis, and no more extents than axes");

    NDShape shape(extent);
    size_t first = 0;
    bool isCut = false;
    for (size_t axis = 0, stride = 1; axis < m_shape.Rank(); stride *= m_shape[axis++])
    {
        const size_t room = m_shape[axis] - std::min(startOffset[axis], m_shape[axis]);
        if (axis < shape.Rank() && shape[axis] == NDShape::InferredDimension)
            shape[axis] = room;
        const size_t size = axis < shape.Rank() ? shape[axis] : 1;
        if (size == 0 || size > room)
            refuse("is empty, or reaches past the end");
        if (isCut && size != 1)
            refuse("is not contiguous: after the first axis that is cut, every extent must be 1");
        isCut = isCut || size != m_shape[axis];
        first += startOffset[axis] * stride;
    }
    NDArrayViewPtr slice = Alias(readOnly);
    slice->m_shape = shape;
    slice->m_byteOffset += first * DataTypeSize(m_dataType);
    return slice;
}

bool NDArrayView::IsSliceView() const
{
    return !IsSparse() && ByteSize(m_dataType, m_shape) < m_elements->Bytes();
}
} // namespace CNTK
