// Says which steps of a padded batch of sequences hold data.
#pragma once

#include "Lockstep/Device.h"
#include "Lockstep/NDShape.h"

namespace CNTK
{
enum class MaskKind : char
{
    Invalid = 0,
    Valid = 1,
    SequenceBegin = 2,
};

class CNTK_API NDMask final : public std::enable_shared_from_this<NDMask>
{
public:
    /// A mask of steps x sequences in which every step is valid.
    explicit NDMask(const NDShape& shape, const DeviceDescriptor& device = DeviceDescriptor::CPUDevice());
    NDMask(const NDMask&) = delete;
    NDMask& operator=(const NDMask&) = delete;
    ~NDMask() = default;

    /// An InferredDimension in a section's shape reaches to the end of its axis.
    void InvalidateSection(const std::vector<size_t>& sectionOffset, const NDShape& sectionShape);
    void MarkSequenceBegin(const std::vector<size_t>& offset, const NDShape& sectionShape);
    void MarkSequenceBegin(const std::vector<size_t>& offset) { MarkSequenceBegin(offset, NDShape(Shape().Rank(), 1)); }

    /// Makes every step valid.
    void Clear() { m_kinds->assign(m_kinds->size(), MaskKind::Valid); }

    /// The number of invalid steps.
    size_t MaskedCount() const;
    DeviceDescriptor Device() const { return m_device; }
    const NDShape& Shape() const { return m_shape; }
    const MaskKind* DataBuffer() const { return m_kinds->data(); }

    NDMaskPtr DeepClone(const DeviceDescriptor& device) const;
    NDMaskPtr DeepClone() const { return DeepClone(Device()); }
    NDMaskPtr Alias() const;
    void CopyFrom(const NDMask& source);

private:
    void Mark(const std::vector<size_t>& offset, const NDShape& sectionShape, MaskKind kind);

    NDShape m_shape;
    DeviceDescriptor m_device;
    std::shared_ptr<std::vector<MaskKind>> m_kinds;
};
} // namespace CNTK
