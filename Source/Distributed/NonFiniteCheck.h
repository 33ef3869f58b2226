// Finds the first gradient that is infinite or NaN, before a sum spreads it, and warns of it once in a job.
#pragma once

#include "Base/Arithmetic.h"
#include "Distributed/Communicators/Communicator.h"
#include "Gradients/GradientBuckets.h"

namespace lockstep
{
class NonFiniteCheck
{
public:
    explicit NonFiniteCheck(std::vector<Parameter> parameters);

    /// Reports a finding that nobody has asked for, such as one from a GPU's last step.
    ~NonFiniteCheck();

    NonFiniteCheck(const NonFiniteCheck&) = delete;
    NonFiniteCheck& operator=(const NonFiniteCheck&) = delete;

    /// Looks at this rank's own gradients, all or those of some buckets. Steps count from 1.
    void Inspect(const GradientMap& gradients, size_t step);
    void Inspect(const GradientBuckets& gradients, Range buckets, size_t step);

    /// Notes what another pass has found, in gradients on the CPU.
    void Mark(size_t parameter, size_t step);

    /// Marks and reports it, if there is one.
    void ReportAlone(std::optional<size_t> parameter, size_t step);

    /// Never waits, so a GPU's finding shows only when the GPU has got that far.
    bool HasFinding() const;

    /// All ranks call it once any has a finding. The earliest step wins, and then the lowest rank.
    void Report(const ProcessGroup& group);

private:
    struct Finding
    {
        uint64_t step = UINT64_MAX;
        size_t parameter = 0;
    };

    void Inspect(size_t parameter, const void* elements, size_t count, size_t step);
    void SendSignal();
    Finding Earliest() const;
    uint64_t* Marks() const { return reinterpret_cast<uint64_t*>(m_marks->Data()); }

    std::vector<Parameter> m_parameters;
    std::shared_ptr<Storage> m_marks; // The first bad step of each parameter, and then of any. 0 is none.
    volatile uint64_t* m_signal;      // The last mark, where the host can read it.
};
} // namespace lockstep
