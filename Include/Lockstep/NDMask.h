// Says which steps of a padded batch of sequences hold data.
#pragma once

#include "Lockstep/Device.h"
#include "Lockstep/NDShape.h"

namespace CNTK
{
/// What a step of a padded minibatch holds.
enum class MaskKind : char
{
    Invalid = 0,       ///< The step is padding.
    Valid = 1,         ///< The step holds data that continues a sequence.
    SequenceBegin = 2, ///< The step is the first of a sequence.
};

/// A MaskKind for each step of each sequence in a Value. The entries are always in host memory.
class CNTK_API NDMask final : public std::enable_shared_from_this<NDMask>
{
public:
    /// Creates a mask of steps x sequences in which every step is Valid. Throws if `shape` has more than two axes.
    explicit NDMask(const NDShape& shape, const DeviceDescriptor& device = DeviceDescriptor::CPUDevice());
    NDMask(const NDMask&) = delete;
    NDMask& operator=(const NDMask&) = delete;
    ~NDMask() = default;

    /// Marks as padding the section that starts at `sectionOffset`, which is {step, sequence}. A dimension of
    /// `sectionShape` that is missing or inferred reaches to the end of its axis. Throws if the section is not within
    /// the mask.
    void InvalidateSection(const std::vector<size_t>& sectionOffset, const NDShape& sectionShape);

    /// Marks a section, given as for InvalidateSection, as first steps. Without a shape, it marks the one step at
    /// `offset`.
    void MarkSequenceBegin(const std::vector<size_t>& offset, const NDShape& sectionShape);
    void MarkSequenceBegin(const std::vector<size_t>& offset) { MarkSequenceBegin(offset, NDShape(Shape().Rank(), 1)); }

    /// Marks every step as Valid.
    void Clear() { m_kinds->assign(m_kinds->size(), MaskKind::Valid); }

    /// Returns the number of steps that are padding.
    size_t MaskedCount() const;

    /// Returns the device given at construction.
    DeviceDescriptor Device() const { return m_device; }

    /// Returns the shape, which is steps x sequences.
    const NDShape& Shape() const { return m_shape; }

    /// Returns the entries, with the steps of each sequence next to each other.
    const MaskKind* DataBuffer() const { return m_kinds->data(); }

    /// Returns an independent copy, for `device` or else for the same device.
    NDMaskPtr DeepClone(const DeviceDescriptor& device) const;
    NDMaskPtr DeepClone() const { return DeepClone(Device()); }

    /// Returns another mask that shares these entries.
    NDMaskPtr Alias() const;

    /// Overwrites the entries with those of `source`. Throws std::invalid_argument unless the shapes are equal.
    void CopyFrom(const NDMask& source);

private:
    void Mark(const std::vector<size_t>& offset, const NDShape& sectionShape, MaskKind kind);

    NDShape m_shape;
    DeviceDescriptor m_device;
    std::shared_ptr<std::vector<MaskKind>> m_kinds;
};
} // namespace CNTK
