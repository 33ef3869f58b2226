#include "Training/PendingUpdate.h"

#include "Execution/Vetting/Hooks.h"

#include <algorithm>

namespace lockstep
{
void PendingUpdate::Attach(const std::shared_ptr<Replica>& replica)
{
    std::erase_if(m_trainers, [](const Attachment& trainer) { return trainer.replica.expired(); });
    m_trainers.push_back({replica, false});
}

void PendingUpdate::KeepCriteria(const Replica* writer)
{
    for (const Attachment& trainer : m_trainers)
        if (const std::shared_ptr<Replica> replica = trainer.replica.lock(); replica && replica.get() != writer)
            replica->KeepCriteria();
}

GradientBuckets& PendingUpdate::Destination()
{
    if (!m_totals.hasGradients)
        return Sums();
    return m_addend ? *m_addend : m_addend.emplace(Sums().Parameters(), Sums().Buckets());
}

void PendingUpdate::Commit(Replica& from, const Totals& minibatch)
{
    if (m_totals.hasGradients && minibatch.hasGradients && !m_updater.Context().terms)
        Sums().Add(Destination());
    m_totals = {m_totals.samples + minibatch.samples, m_totals.sweepEnd || minibatch.sweepEnd,
                m_totals.dataEnd && minibatch.dataEnd, m_totals.endsReader || minibatch.endsReader,
                m_totals.hasGradients || minibatch.hasGradients};
    from.Report(m_totals.samples, Sums());
    for (Attachment& trainer : m_trainers)
        trainer.hasContributed = trainer.hasContributed || trainer.replica.lock().get() == &from;
}

void PendingUpdate::Synchronize()
{
    if (vetting::IsOn && m_updater.Context().distributed)
        vetting::BeforeStep(*m_updater.Context().distributed);
    for (const Attachment& trainer : m_trainers)
        if (const std::shared_ptr<Replica> replica = trainer.replica.lock())
            replica->Synchronize();
    m_updater.Synchronize();
}

void PendingUpdate::Prepare()
{
    if (m_isPrepared)
        return;
    Synchronize();
    for (const Attachment& trainer : m_trainers)
        if (const std::shared_ptr<Replica> replica = trainer.replica.lock())
            replica->PrepareUpdate();
    m_isPrepared = true;
}

Totals PendingUpdate::Take()
{
    Prepare();
    m_isPrepared = false;
    if (GradientTerms* terms = m_updater.Context().terms.get())
    {
        if (!m_totals.hasGradients)
            KeepCriteria();
        if (terms->IsAlone()) // Otherwise the reducer sums them.
            terms->Sum();
    }
    else if (!m_totals.hasGradients &&
             m_updater.Context().distributed) // A rank without samples adds zeros to the sums.
    {
        KeepCriteria();
        Sums().Clear();
    }
    return std::exchange(m_totals, {});
}

// A rank without data may have called Update without ComputeGradients. All of its trainers then report the step.
void PendingUpdate::ReportUpdate(size_t samples, size_t ownSamples)
{
    const bool anyContributed = std::ranges::any_of(m_trainers, &Attachment::hasContributed);
    for (Attachment& trainer : m_trainers)
    {
        const std::shared_ptr<Replica> replica = trainer.replica.lock();
        if ((std::exchange(trainer.hasContributed, false) || !anyContributed) && replica)
            replica->NoteUpdate(m_updater, samples, ownSamples, Sums());
    }
}

void PendingUpdate::Discard()
{
    m_totals = {};
    m_updater.Context().dataCheck = {};
    if (m_updater.Context().terms)
        m_updater.Context().terms->Discard();
    for (Attachment& trainer : m_trainers)
        trainer.hasContributed = false;
}
} // namespace lockstep
