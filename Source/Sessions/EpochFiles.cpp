#include "Sessions/EpochFiles.h"

#include "Base/Errors.h"
#include "Base/Files.h"
#include "Base/Text.h"
#include "Checkpoints/CheckpointFiles.h"
#include "Serialization/ModelFormat.h"

#include <charconv>
#include <fstream>
#include <set>

namespace lockstep
{
namespace
{
constexpr const wchar_t* EpochCheckpointType = L"lockstep_sgd_checkpoint";
constexpr size_t EpochCheckpointVersion = 1;

constexpr const char* MarkerType = "lockstep-latest-epoch-1";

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
    return Base() + (epochsDone == m_options.maxEpochs ? "" : fmt::format(".{}", epochsDone));
}

std::optional<size_t> EpochFiles::Highest(size_t limit) const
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
        if (epoch <= limit && std::filesystem::is_regular_file(Model(epoch), isMissing))
            return epoch;
    return std::nullopt;
}

std::optional<size_t> EpochFiles::Latest() const
{
    size_t limit = SIZE_MAX;
    if (std::ifstream marker(Marker()); marker)
        if (std::string type; !(marker >> type >> limit) || type != MarkerType)
            ThrowRuntimeError("'{}' is damaged: remove it, together with the models of earlier runs", Marker());
    const std::optional<size_t> latest = Highest(limit);
    if (latest)
        CheckpointFiles(Model(*latest)).FinishCommit();
    return latest;
}

void EpochFiles::WriteMarker(size_t epochsDone) const
{
    ReplaceFile(Marker(), [&](std::ostream& file) { file << fmt::format("{} {}\n", MarkerType, epochsDone); });
}

void EpochFiles::NoteSaved(size_t epochsDone) const
{
    if (epochsDone == m_options.maxEpochs)
        std::filesystem::remove(Marker());
    else if (std::filesystem::exists(Marker()))
        WriteMarker(epochsDone);
    CheckpointFiles(Interrupted()).Remove();
}

void EpochFiles::Start(const CNTK::FunctionPtr& model) const
{
    std::filesystem::remove(Checkpoint(0));
    CheckpointFiles(Interrupted()).Remove();
    const bool hasEarlierRun = Highest(SIZE_MAX).value_or(0) != 0;
    model->Save(ToWide(Model(0)));
    if (hasEarlierRun)
        WriteMarker(0);
}

void EpochFiles::SaveFinal(const CNTK::FunctionPtr& model) const
{
    std::filesystem::remove(Checkpoint(m_options.maxEpochs));
    model->Save(m_options.modelPath);
    NoteSaved(m_options.maxEpochs);
}

void EpochFiles::Save(size_t epochsDone, const CNTK::FunctionPtr& model, CNTK::Dictionary state) const
{
    CheckpointFiles(Model(epochsDone))
        .Write(WriteModel(*AsComposite(model, model->Name()), Values::Shared), AddType(state));
    NoteSaved(epochsDone);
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
    const std::string id = SealOf(Model(epochsDone)).id;
    ReplaceFile(Checkpoint(epochsDone), [&](std::ostream& file) { WriteSealed(file, AddType(state), id); });
    NoteSaved(epochsDone);
}

CNTK::Dictionary EpochFiles::OpenCheckpoint(size_t epochsDone) const
{
    const std::string path = Checkpoint(epochsDone);
    if (!std::filesystem::exists(path) || IsCntksCheckpoint(path))
        return {};
    CNTK::Dictionary state = CheckpointFiles(Model(epochsDone)).OpenState().content;
    if (!state.Contains(L"type") || state[L"type"] != CNTK::DictionaryValue(EpochCheckpointType))
        ThrowRuntimeError("it is not the checkpoint of a train command");
    if (const size_t version = state[L"version"].Value<size_t>(); version > EpochCheckpointVersion)
        ThrowRuntimeError("it has version {}, but this program reads only up to {}", version, EpochCheckpointVersion);
    return state;
}
} // namespace lockstep
