#include "Gradients/Recorder.h"

#include "Base/Environment.h"
#include "Base/Files.h"
#include "Base/Text.h"
#include "Base/Worker.h"
#include "Tensor/Elements.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <fstream>

namespace lockstep
{
namespace
{
constexpr const char* RecordFolderVariable = "LOCKSTEP_RECORD";

thread_local UpdateRecord* OutermostRecord = nullptr; // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)
} // namespace

/// Writes one worker's records to their files, and keeps to the limits.
class Recorder
{
public:
    bool IsFull() const { return m_isFull; }

    void Write(const CNTK::Learner& learner, CNTK::Dictionary record, std::optional<size_t> ownSamples)
    {
        const std::scoped_lock lock(m_mutex);
        const Worker& worker = CurrentWorker();
        Progress& progress = m_learners[learner.Parameters().front().Uid()];
        ++progress.steps;
        m_isFull = static_cast<double>(progress.steps) > m_mostSteps || static_cast<double>(m_bytes) > m_mostBytes;
        if (m_isFull)
            return ReplaceFile(m_folder / fmt::format("{}-more", worker.rank.load()), [](std::ostream& /*file*/) {});

        for (const Parameter& parameter : learner.Parameters())
            m_bytes += 2 * ByteSize(parameter.GetDataType(), parameter.Shape());
        const size_t before = std::exchange(progress.backwardSamples, worker.backwardSamples.load());
        record.Add(L"version", size_t{1}, L"workers", worker.count.load(), L"step", progress.steps, L"ownSamples",
                   ownSamples.value_or(progress.backwardSamples - before));
        ReplaceFile(m_folder / fmt::format("{}-{}", worker.rank.load(), m_updates),
                    [&](std::ostream& file) { file << record; });
        Follow(learner, record);
        ++m_updates;
    }

private:
    void Follow(const CNTK::Learner& learner, const CNTK::Dictionary& own) const
    {
        std::ifstream file(m_leader / fmt::format("0-{}", m_updates), std::ios::binary);
        if (m_leader.empty() || !file)
            return;
        CNTK::Dictionary leader;
        file >> leader;
        if (leader[L"names"] != own[L"names"])
            return;
        auto weights = leader[L"weights"].Value<std::vector<CNTK::DictionaryValue>>().begin();
        for (Parameter parameter : learner.Parameters())
        {
            parameter.Value()->CopyFrom((weights++)->Value<NDArrayView>());
            parameter.RecordValueUpdate();
        }
    }

    struct Progress
    {
        size_t steps = 0;
        size_t backwardSamples = 0;
    };

    std::filesystem::path m_folder = TextSetting(RecordFolderVariable, "");
    std::filesystem::path m_leader = TextSetting("LOCKSTEP_RECORD_FOLLOW", "");
    double m_mostSteps = NumberSetting("LOCKSTEP_RECORD_STEPS").value_or(HUGE_VAL);
    double m_mostBytes = NumberSetting("LOCKSTEP_RECORD_BYTES").value_or(HUGE_VAL);
    std::mutex m_mutex;
    std::map<std::wstring, Progress> m_learners; // The key is the uid of a learner's first parameter.
    size_t m_updates = 0;
    size_t m_bytes = 0;
    std::atomic<bool> m_isFull = false;
};

bool IsRecording()
{
    static const bool isRecording = IsSet(RecordFolderVariable);
    return isRecording;
}

void UpdateRecord::Tensors::Add(const NDArrayView& view)
{
    NDArrayView dense(view.GetDataType(), view.Shape(), DeviceDescriptor::CPUDevice());
    dense.CopyFrom(view);
    hashes.emplace_back(DigestOf(dense));
    if (CurrentWorker().rank == 0)
        values.emplace_back(dense);
}

UpdateRecord::UpdateRecord(const CNTK::Learner& learner) : m_learner(learner)
{
    if (!IsRecording() || learner.Parameters().empty())
        return;
    Worker& worker = CurrentWorker();
    std::call_once(worker.recorderIsMade, [&] { worker.recorder = std::make_shared<Recorder>(); });
    if (worker.recorder->IsFull())
        return;
    if (!OutermostRecord)
        OutermostRecord = this;
    m_outermost = OutermostRecord;
}

UpdateRecord::~UpdateRecord()
{
    if (m_outermost == this)
        OutermostRecord = nullptr;
}

void UpdateRecord::NoteGradients(const GradientMap& gradients)
{
    if (!m_outermost || !m_outermost->m_gradients.hashes.empty())
        return;
    const std::vector<Parameter>& parameters = m_outermost->m_learner.Parameters();
    if (std::ranges::all_of(parameters, [&](const Parameter& p) { return gradients.contains(p) && gradients.at(p); }))
        for (const Parameter& parameter : parameters)
            m_outermost->m_gradients.Add(*gradients.at(parameter));
}

void UpdateRecord::Write(std::optional<size_t> ownSamples, bool isWarmingUp)
{
    if (m_outermost != this)
        return;
    std::vector<CNTK::DictionaryValue> names;
    std::vector<CNTK::DictionaryValue> uids;
    Tensors weights;
    for (const Parameter& parameter : m_learner.Parameters())
    {
        // Runs are matched by these names, because a uid depends on which other variables a rank has made.
        names.emplace_back(ToWide(
            fmt::format("parameter {} '{}' {}", names.size(), ToUtf8(parameter.Name()), Describe(parameter.Shape()))));
        uids.emplace_back(parameter.Uid());
        weights.Add(*parameter.Value());
    }
    CNTK::Dictionary record;
    record.Add(L"names", names, L"uids", uids, L"gradients", m_gradients.values, L"gradientHashes", m_gradients.hashes,
               L"weights", weights.values, L"weightHashes", weights.hashes, L"isWarmingUp", isWarmingUp);
    CurrentWorker().recorder->Write(m_learner, std::move(record), ownSamples);
}
} // namespace lockstep
