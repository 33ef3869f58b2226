#include "Gradients/Recorder.h"

#include "Base/Environment.h"
#include "Base/Files.h"
#include "Base/Text.h"
#include "Base/Worker.h"
#include "Lockstep/Distributed.h"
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

struct RecordedTensors
{
    std::vector<CNTK::DictionaryValue> values;
    std::vector<CNTK::DictionaryValue> hashes;

    void Add(const NDArrayView& view)
    {
        NDArrayView dense(view.GetDataType(), view.Shape(), DeviceDescriptor::CPUDevice());
        dense.CopyFrom(view);
        hashes.emplace_back(std::hash<std::string_view>()(
            {reinterpret_cast<const char*>(BytesOf(dense)), ByteSize(dense.GetDataType(), dense.Shape())}));
        if (CurrentWorker().rank == 0)
            values.emplace_back(dense);
    }
};

// The outermost update that this thread is in.
class OpenRecord
{
public:
    explicit OpenRecord(const CNTK::Learner& learner) : m_parameters(learner.Parameters()) { Current() = this; }
    OpenRecord(const OpenRecord&) = delete;
    OpenRecord& operator=(const OpenRecord&) = delete;
    ~OpenRecord() { Current() = nullptr; }

    static OpenRecord*& Current()
    {
        thread_local OpenRecord* current = nullptr;
        return current;
    }

    /// The first offer that covers the parameters is taken.
    void Offer(const GradientMap& gradients)
    {
        const auto isCovered = [&](const Parameter& parameter) {
            return gradients.contains(parameter) && gradients.at(parameter);
        };
        if (m_gradients.hashes.empty() && std::ranges::all_of(m_parameters, isCovered))
            for (const Parameter& parameter : m_parameters)
                m_gradients.Add(*gradients.at(parameter));
    }

    CNTK::Dictionary Tensors() const
    {
        std::vector<CNTK::DictionaryValue> names;
        names.reserve(m_parameters.size());
        std::vector<CNTK::DictionaryValue> uids;
        uids.reserve(m_parameters.size());
        RecordedTensors weights;
        for (const Parameter& parameter : m_parameters)
        {
            // Not by uid, which may depend on what else a rank has made.
            names.emplace_back(ToWide(fmt::format("parameter {} '{}' {}", names.size(), ToUtf8(parameter.Name()),
                                                  Describe(parameter.Shape()))));
            uids.emplace_back(parameter.Uid());
            weights.Add(*parameter.Value());
        }
        CNTK::Dictionary record;
        record.Add(L"names", names, L"uids", uids, L"gradients", m_gradients.values, L"gradientHashes",
                   m_gradients.hashes, L"weights", weights.values, L"weightHashes", weights.hashes);
        return record;
    }

private:
    std::vector<Parameter> m_parameters;
    RecordedTensors m_gradients;
};
} // namespace

class Recorder
{
public:
    bool IsFull() const { return m_isFull; }

    /// `ownSamples` is nothing if the learner may have been given those of all ranks.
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
    std::map<std::wstring, Progress> m_learners; // By their first parameters.
    size_t m_updates = 0;
    size_t m_bytes = 0;
    std::atomic<bool> m_isFull = false;
};

bool IsRecording()
{
    static const bool isRecording = IsSet(RecordFolderVariable);
    return isRecording;
}

bool WouldOpenRecord()
{
    return IsRecording() && !OpenRecord::Current();
}

bool RecordUpdate(CNTK::Learner& learner, const GradientMap& gradients, size_t samples,
                  const std::function<bool()>& update)
{
    if (OpenRecord* outer = OpenRecord::Current())
    {
        const bool updated = update();
        if (!CurrentWorker().recorder->IsFull())
            outer->Offer(gradients);
        return updated;
    }
    Worker& worker = CurrentWorker();
    std::call_once(worker.recorderIsMade, [&] { worker.recorder = std::make_shared<Recorder>(); });
    OpenRecord open(learner);
    if (worker.recorder->IsFull() || learner.Parameters().empty())
        return update();

    auto* distributed = dynamic_cast<CNTK::DistributedLearner*>(&learner);
    const bool isWarmingUp = distributed && learner.TotalNumberOfSamplesSeen() < distributed->ParallelizationAfter();
    if (!update())
        return false;
    open.Offer(gradients);
    CNTK::Dictionary record = open.Tensors();
    record.Add(L"isWarmingUp", isWarmingUp);
    worker.recorder->Write(learner, std::move(record),
                           distributed || Access::Pending(learner) ? std::optional(samples) : std::nullopt);
    return true;
}
} // namespace lockstep
