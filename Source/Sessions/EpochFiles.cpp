#include "Sessions/EpochFiles.h"

#include "Base/Errors.h"
#include "Base/Text.h"
#include "Checkpoints/CheckpointFiles.h"
#include "Serialization/ModelFormat.h"

#include <charconv>
#include <chrono>
#include <fstream>
#include <set>

namespace lockstep
{
namespace
{
constexpr const wchar_t* EpochCheckpointType = L"lockstep_sgd_checkpoint";
constexpr size_t EpochCheckpointVersion = 1;

// The time is in whole seconds, as in CNTK, so that copying a folder rarely changes the order of its models.
std::optional<int64_t> TimeOfFile(const std::string& path)
{
    std::error_code isMissing;
    if (!std::filesystem::is_regular_file(path, isMissing))
        return std::nullopt;
    return std::chrono::floor<std::chrono::seconds>(std::filesystem::last_write_time(path).time_since_epoch()).count();
}

// CNTK's checkpoints begin with the marker BVersion or BCKP, in UTF-16.
bool IsCntksCheckpoint(const std::string& path)
{
    std::string start(2, 0);
    return std::ifstream(path, std::ios::binary).read(start.data(), 2) && start == std::string_view("B\0", 2);
}

const CNTK::Dictionary& AddType(CNTK::Dictionary& state)
{
    state.Add(L"type", EpochCheckpointType, L"version", EpochCheckpointVersion);
    return state;
}
} // namespace

std::string EpochFiles::Model(size_t epochsDone) const
{
    return ToUtf8(m_options.modelPath) + (epochsDone == m_options.maxEpochs ? "" : fmt::format(".{}", epochsDone));
}

std::optional<size_t> EpochFiles::Latest() const
{
    // The folder is listed because maxEpochs may be far too large to try each number.
    const size_t last = m_options.maxEpochs;
    std::set<size_t, std::greater<>> candidates{last};
    std::error_code isMissing;
    for (const auto& entry :
         std::filesystem::directory_iterator(std::filesystem::absolute(Model(last)).parent_path(), isMissing))
    {
        const std::string suffix = entry.path().extension();
        size_t epoch = 0;
        if (!suffix.empty() &&
            std::from_chars(suffix.data() + 1, suffix.data() + suffix.size(), epoch).ec == std::errc())
            candidates.insert(std::min(epoch, last));
    }
    for (const size_t epoch : candidates)
        if (const auto time = TimeOfFile(Model(epoch)); time && (epoch == 0 || time >= TimeOfFile(Model(epoch - 1))))
        {
            CheckpointFiles(Model(epoch)).FinishCommit();
            return epoch;
        }
    return std::nullopt;
}

void EpochFiles::Save(size_t epochsDone, const CNTK::FunctionPtr& model, CNTK::Dictionary state) const
{
    CheckpointFiles(Model(epochsDone))
        .Write(WriteModel(*AsComposite(model, model->Name()), Values::Shared), AddType(state));
    if (m_options.keepCheckpoints)
        return;
    const size_t interval = m_options.rollbackInterval;
    if (interval == 0 || (epochsDone - 1) % interval != 0)
        std::filesystem::remove(Checkpoint(epochsDone - 1));
    if (interval != 0 && epochsDone % interval == 0)
        std::filesystem::remove(Checkpoint(epochsDone - interval));
}

void EpochFiles::SaveAfterRollback(size_t epochsDone, CNTK::Dictionary state) const
{
    for (size_t undone = epochsDone + m_options.rollbackInterval - 1; undone > epochsDone; --undone)
    {
        std::filesystem::remove(Model(undone));
        std::filesystem::remove(Checkpoint(undone));
    }
    AddType(state).Save(ToWide(Checkpoint(epochsDone)));
}

CNTK::Dictionary EpochFiles::LoadCheckpoint(size_t epochsDone) const
{
    const std::string path = Checkpoint(epochsDone);
    if (!std::filesystem::exists(path) || IsCntksCheckpoint(path))
        return {};
    CNTK::Dictionary state = CNTK::Dictionary::Load(ToWide(path));
    if (!state.Contains(L"type") || state[L"type"] != CNTK::DictionaryValue(EpochCheckpointType))
        ThrowRuntimeError("it is not the checkpoint of a train command");
    if (const size_t version = state[L"version"].Value<size_t>(); version > EpochCheckpointVersion)
        ThrowRuntimeError("it has version {}, but this program reads only up to {}", version, EpochCheckpointVersion);
    return state;
}
} // namespace lockstep
