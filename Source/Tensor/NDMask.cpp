#include "Lockstep/NDMask.h"

#include "Base/Arithmetic.h"
#include "Base/Errors.h"
#include "Base/Text.h"

#include <algorithm>

using namespace lockstep;

namespace CNTK
{
NDMask::NDMask(const NDShape& shape, const DeviceDescriptor& device)
    : m_shape(shape), m_device(device),
      m_kinds(std::make_shared<std::vector<MaskKind>>(shape.TotalSize(), MaskKind::Valid))
{
    if (shape.Rank() > 2)
        ThrowInvalidArgument("NDMask: the shape {} has more axes than steps and sequences", Describe(shape));
}

void NDMask::InvalidateSection(const std::vector<size_t>& sectionOffset, const NDShape& sectionShape)
{
    Mark(sectionOffset, sectionShape, MaskKind::Invalid);
}

void NDMask::MarkSequenceBegin(const std::vector<size_t>& offset, const NDShape& sectionShape)
{
    Mark(offset, sectionShape, MaskKind::SequenceBegin);
}

void NDMask::Mark(const std::vector<size_t>& offset, const NDShape& sectionShape, MaskKind kind)
{
    const auto extent = [&](size_t axis) { return axis < m_shape.Rank() ? m_shape[axis] : 1; };
    const auto section = [&](size_t axis) {
        const size_t begin = axis < offset.size() ? offset[axis] : 0;
        const bool toTheEnd = axis >= sectionShape.Rank() || sectionShape[axis] == NDShape::InferredDimension;
        if (std::max(offset.size(), sectionShape.Rank()) > m_shape.Rank() || begin > extent(axis) ||
            (!toTheEnd && sectionShape[axis] > extent(axis) - begin))
            ThrowInvalidArgument("NDMask: a section of {} at {} is outside the mask {}", Describe(sectionShape),
                                 Describe(NDShape(offset)), Describe(m_shape));
        return Range{begin, toTheEnd ? extent(axis) : begin + sectionShape[axis]};
    };
    const Range steps = section(0);
    const Range sequences = section(1);
    for (size_t sequence = sequences.begin; sequence < sequences.end; ++sequence)
        std::fill_n(m_kinds->data() + sequence * extent(0) + steps.begin, steps.Size(), kind);
}

size_t NDMask::MaskedCount() const
{
    return static_cast<size_t>(std::ranges::count(*m_kinds, MaskKind::Invalid));
}

NDMaskPtr NDMask::DeepClone(const DeviceDescriptor& device) const
{
    auto clone = std::make_shared<NDMask>(m_shape, device);
    clone->CopyFrom(*this);
    return clone;
}

NDMaskPtr NDMask::Alias() const
{
    auto alias = std::make_shared<NDMask>(m_shape, m_device);
    alias->m_kinds = m_kinds;
    return alias;
}

void NDMask::CopyFrom(const NDMask& source)
{
    if (source.m_shape != m_shape)
        ThrowInvalidArgument("CopyFrom: cannot copy a mask of {} into one of {}", Describe(source.m_shape),
                             Describe(m_shape));
    *m_kinds = *source.m_kinds;
}
} // namespace CNTK
