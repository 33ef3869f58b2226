#include "BrainScript/Actions/EpochFiles.h"

#include "BrainScript/Text/Words.h"

#include <charconv>
#include <chrono>
#include <fstream>
#include <set>

namespace lockstep::brainscript
{
namespace
{
constexpr const wchar_t* CheckpointType = L"lockstep_sgd_checkpoint";
constexpr size_t CheckpointVersion = 1;

// In whole seconds, as in CNTK, so that copying a folder rarely changes the order.
std::optional<int64_t> TimeOfFile(const std::string& path)
{
    std::error_code isMissing;
    const auto time = std::filesystem::last_write_time(path, isMissing).time_since_epoch();
    return isMissing ? std::nullopt : std::optional(std::chrono::floor<std::chrono::seconds>(time).count());
}

// Its first marker is BVersion or BCKP, in UTF-16.
bool IsCntksCheckpoint(const std::string& path)
{
    std::string start(2, 0);
    return std::ifstream(path, std::ios::binary).read(start.data(), 2) && start == std::string_view("B\0", 2);
}
} // namespace

std::string EpochFiles::Model(size_t epochsDone) const
{
    return epochsDone == m_sgd.epochs ? m_sgd.modelPath.string()
                                      : fmt::format("{}.{}", m_sgd.modelPath.string(), epochsDone);
}

std::optional<size_t> EpochFiles::Latest() const
{
    // maxEpochs may be far too large to try each.
    std::set<size_t, std::greater<>> candidates{m_sgd.epochs};
    std::error_code isMissing;
    for (const auto& entry : std::filesystem::directory_iterator(absolute(m_sgd.modelPath).parent_path(), isMissing))
    {
        const std::string suffix = entry.path().extension();
        size_t epoch = 0;
        if (!suffix.empty() &&
            std::from_chars(suffix.data() + 1, suffix.data() + suffix.size(), epoch).ec == std::errc())
            candidates.insert(std::min(epoch, m_sgd.epochs));
    }
    for (const size_t epoch : candidates)
        if (const auto time = TimeOfFile(Model(epoch)); time && (epoch == 0 || time >= TimeOfFile(Model(epoch - 1))))
            return epoch;
    return std::nullopt;
}

void EpochFiles::SaveCheckpoint(size_t epochsDone, const TrainingState& state, const LearnerStates& learners) const
{
    cntk::Dictionary best;
    for (const auto& [name, record] : state.best)
        best[Wide(name)] = SavedValues{record.score, record.epochsDone};
    cntk::Dictionary file;
    file.Add(L"type", CheckpointType, L"version", CheckpointVersion, L"samplesSeen", state.samplesSeen, L"rate",
             state.rate, L"previousCriterion", state.previousCriterion, L"minibatchSize", state.minibatchSize, L"best",
             best, L"learners", learners.learners, L"blockVelocities", learners.blockVelocities);
    file.Add(L"criteria", SavedValues(state.criteria.begin(), state.criteria.end()), L"isReducing", state.isReducing);
    file.Save(Wide(Checkpoint(epochsDone)));
}

std::optional<EpochCheckpoint> EpochFiles::LoadCheckpoint(size_t epochsDone) const
{
    const std::string path = Checkpoint(epochsDone);
    if (!std::filesystem::exists(path) || IsCntksCheckpoint(path))
        return std::nullopt;
    const cntk::Dictionary file = cntk::Dictionary::Load(Wide(path));
    if (!file.Contains(L"type") || file[L"type"] != cntk::DictionaryValue(CheckpointType))
        throw std::runtime_error("it is not the checkpoint of a train command");
    if (const size_t version = file[L"version"].Value<size_t>(); version > CheckpointVersion)
        throw std::runtime_error(
            fmt::format("it has version {}, but this program reads only up to {}", version, CheckpointVersion));
    EpochCheckpoint checkpoint{{file[L"samplesSeen"].Value<size_t>(),
                                file[L"rate"].Value<double>(),
                                file[L"previousCriterion"].Value<double>(),
                                file[L"minibatchSize"].Value<size_t>(),
                                {}},
                               {file[L"learners"].Value<SavedValues>(), file[L"blockVelocities"].Value<SavedValues>()}};
    for (const auto& [name, record] : file[L"best"].Value<cntk::Dictionary>())
        checkpoint.state.best[Narrow(name)] = {record.Value<SavedValues>().at(0).Value<double>(),
                                               record.Value<SavedValues>().at(1).Value<size_t>()};
    for (const cntk::DictionaryValue& criterion : file.GetOrElse(L"criteria", SavedValues()))
        checkpoint.state.criteria.push_back(criterion.Value<double>());
    checkpoint.state.isReducing = file.GetOrElse(L"isReducing", false);
    return checkpoint;
}
} // namespace lockstep::brainscript
