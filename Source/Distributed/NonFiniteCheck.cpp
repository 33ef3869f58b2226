#include "Distributed/NonFiniteCheck.h"

#include "Backends/GradientKernels.h"
#include "Base/Errors.h"
#include "Base/Text.h"
#include "Base/Worker.h"
#include "Tensor/Gpu.h"

#include <algorithm>

namespace lockstep
{
NonFiniteCheck::NonFiniteCheck(std::vector<Parameter> parameters)
    : m_parameters(std::move(parameters)),
      m_marks(Storage::Zeros((m_parameters.size() + 1) * sizeof(uint64_t), DeviceOf(m_parameters))),
      m_signal(Marks() + m_parameters.size())
{
    if (!IsGpu(m_marks->Device()))
        return;
    Gpu& gpu = Gpu::Of(m_marks->Device());
    const auto lock = gpu.Lock();
    m_signal = reinterpret_cast<uint64_t*>(gpu.Driver().AllocatePinned(sizeof(uint64_t)));
    *m_signal = 0;
}

NonFiniteCheck::~NonFiniteCheck()
{
    try
    {
        if (HasFinding())
            Report({});
    }
    catch (const std::exception& error)
    {
        Log(CNTK::TraceLevel::Warning, std::string("a gradient is non-finite, and then: ") + error.what());
    }
}

void NonFiniteCheck::Inspect(const GradientMap& gradients, size_t step)
{
    const std::optional<GradientMap> dense = Densified(gradients);
    for (size_t i = 0; i < m_parameters.size(); ++i)
    {
        const NDArrayView& gradient = GradientOf(dense ? *dense : gradients, m_parameters[i]);
        Inspect(i, BytesOf(gradient), gradient.Shape().TotalSize(), step);
    }
    SendSignal();
}

void NonFiniteCheck::Inspect(const GradientBuckets& gradients, Range buckets, size_t step)
{
    for (const compiler::Bucket& bucket : std::span(gradients.Buckets()).subspan(buckets.begin, buckets.Size()))
        for (const compiler::Bucket::Member& member : bucket.members)
            if (const RowGradient* rows = gradients.RowsOf(member.gradient))
                Inspect(member.gradient, rows->Listed().rows, rows->Listed().count * rows->Listed().width, step);
            else
                Inspect(member.gradient, gradients.GradientMemory(member.gradient),
                        m_parameters[member.gradient].Shape().TotalSize(), step);
    if (buckets.Size() != 0 && buckets.end == gradients.Buckets().size())
        SendSignal();
}

void NonFiniteCheck::Inspect(size_t parameter, const void* elements, size_t count, size_t step)
{
    if (!CurrentWorker().hasReportedNonFinite)
        GradientKernels::Of(m_marks->Device())
            .MarkNonFinite(m_parameters[parameter].GetDataType(), count, elements, step, Marks() + parameter,
                           Marks() + m_parameters.size());
}

void NonFiniteCheck::Mark(size_t parameter, size_t step)
{
    for (uint64_t* mark : {Marks() + parameter, Marks() + m_parameters.size()})
        if (*mark == 0)
            *mark = step;
}

void NonFiniteCheck::ReportAlone(std::optional<size_t> parameter, size_t step)
{
    if (!parameter)
        return;
    Mark(*parameter, step);
    if (HasFinding())
        Report({});
}

void NonFiniteCheck::SendSignal()
{
    if (!IsGpu(m_marks->Device()))
        return;
    Gpu& gpu = Gpu::Of(m_marks->Device());
    const auto lock = gpu.Lock();
    gpu.Driver().Copy(Stream::Compute, const_cast<uint64_t*>(m_signal), Marks() + m_parameters.size(),
                      sizeof(uint64_t));
}

bool NonFiniteCheck::HasFinding() const
{
    return *m_signal != 0 && !CurrentWorker().hasReportedNonFinite;
}

NonFiniteCheck::Finding NonFiniteCheck::Earliest() const
{
    std::vector<uint64_t> marks(m_parameters.size());
    CopyBytes({marks.data()}, m_marks->Start(), marks.size() * sizeof(uint64_t));
    Finding earliest;
    for (size_t i = 0; i < marks.size(); ++i)
        if (marks[i] != 0 && marks[i] < earliest.step)
            earliest = {marks[i], i};
    return earliest;
}

void NonFiniteCheck::Report(const ProcessGroup& group)
{
    // A rank that has given the job's warning already wins with a step of 0, and says nothing.
    const Finding own = CurrentWorker().hasReportedNonFinite.exchange(true) ? Finding{0, 0} : Earliest();
    std::vector<Finding> all{own};
    if (group.HasPeers())
        group.collectives->AllGatherInto(all, own, group.For("the search for a non-finite gradient"));
    const auto first = std::ranges::min_element(all, {}, &Finding::step);
    if (own.step != 0 && std::cmp_equal(first - all.begin(), group.Rank()))
        Log(CNTK::TraceLevel::Warning,
            fmt::format("non-finite gradient (NaN or infinite) of {} on rank {} in step {}; training goes on and this "
                        "is said only once: check that rank's data, and the learning rate",
                        Describe(m_parameters[own.parameter]), CurrentWorker().rank.load(), own.step));
}
} // namespace lockstep
