// The interface that every back end implements.
#pragma once

#include "Backends/QuantizationCall.h"
#include "Backends/UpdateCall.h"
#include "IR/Instruction.h"
#include "Tensor/Storage.h"

#include <memory>

namespace lockstep
{
/// One run of an instruction. No tensor is empty but the rows to gather or scatter. Outputs never overlap inputs,
/// except that a fused op may overwrite an input that nothing after it reads.
struct KernelCall
{
    std::span<void* const> inputs;
    std::span<void* const> outputs;
    ir::RowCounts rows;
    Workspace* workspace = nullptr; ///< For use until the run ends.

    /// In a scan, the number of runs so far. The inputs without rows are the same in all of them.
    std::optional<size_t> iteration{};

    template <typename T>
    const T* Input(size_t index) const
    {
        return static_cast<const T*>(inputs[index]);
    }

    template <typename T>
    T* Output(size_t index = 0) const
    {
        return static_cast<T*>(outputs[index]);
    }
};

/// An instruction, made ready for any row counts. One thread runs it at a time.
class Kernel
{
public:
    virtual ~Kernel() = default;
    virtual void Run(const KernelCall& call) = 0;
};

class Backend
{
public:
    virtual ~Backend() = default;

    virtual DeviceDescriptor Device() const = 0;

    /// The instruction must outlive the kernel.
    virtual std::unique_ptr<Kernel> Prepare(const ir::Instruction& instruction) const = 0;

    /// The matrix is not empty. Unpacking gives the same bits everywhere.
    virtual void Pack(const PackCall& call) const = 0;
    virtual void Unpack(const UnpackCall& call) const = 0;

    /// Gives the same bits whatever the thread count and instruction set, so that replicas stay identical.
    virtual void Update(const UpdateCall& call) const = 0;

    /// target = targetScale * target + source, where `source` may be null.
    virtual void ScaleAndAdd(DataType element, size_t count, double targetScale, void* target,
                             const void* source) const = 0;
};
} // namespace lockstep
