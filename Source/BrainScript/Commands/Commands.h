// A whole config as plain settings. Reading it opens no data file and no model.
#pragma once

#include "BrainScript/Commands/ReaderSettings.h"
#include "BrainScript/Commands/SgdSettings.h"
#include "BrainScript/Library/Network.h"

namespace lockstep::brainscript
{
/// At most one is set.
struct NetworkSettings
{
    bool IsGiven() const { return script || simple; }

    std::optional<SourceText> script;
    std::optional<Block> simple;
};

/// After which minibatches a line is logged.
struct ProgressSettings
{
    bool IsDue(size_t minibatch) const { return minibatch <= first || (interval != 0 && minibatch % interval == 0); }

    size_t interval = 0, first = 0;
    bool isShown = false;
};

struct TrainCommand
{
    NetworkSettings network;
    ReaderSettings reader;
    std::optional<ReaderSettings> validation;
    SgdSettings sgd;
    ProgressSettings progress;
    bool resumes = true;
};

/// One pass of a model over a reader's data.
struct PassSettings
{
    NetworkSettings network; ///< If it is given, it takes the place of the model file.
    std::filesystem::path modelPath;
    ReaderSettings reader;
    size_t minibatchSize = 0;
    size_t epochSize = 0;
    std::vector<Setting> nodes; ///< Empty for the network's own choice.
};

struct TestCommand
{
    PassSettings pass;
    ProgressSettings progress;
};

struct CrossValidationCommand
{
    TestCommand test;
    size_t firstEpoch = 0, step = 1, lastEpoch = 0, pauseSeconds = 0;
};

struct OutputFormat
{
    enum class Type
    {
        Real,
        Category,
        Sparse,
    };

    Type type = Type::Real;
    std::optional<Setting> labelFile;
    bool hasLinePerSample = true;
    std::string prologue, epilogue, sequenceSeparator, sequencePrologue, sequenceEpilogue = "\n";
    std::string elementSeparator = " ", sampleSeparator = "\n";
    std::string precision; ///< What printf takes between the percent sign and the letter.
};

struct WriteCommand
{
    PassSettings pass;
    std::filesystem::path outputPath; ///< "-" is the standard output.
    OutputFormat format;
};

struct DumpCommand
{
    std::filesystem::path modelPath, outputPath;
    std::optional<Setting> node, pattern;
    bool printsValues = true, printsMetadata = true;
};

/// The action `edit`, with a network builder.
struct SaveCommand
{
    NetworkSettings network;
    std::filesystem::path modelPath;
    bool keepsExisting = true;
};

struct Command
{
    std::string name, action;
    std::optional<int> deviceId; ///< -1 is the CPU, and nothing is `auto`.
    int traceLevel = 0;
    std::variant<TrainCommand, TestCommand, CrossValidationCommand, WriteCommand, DumpCommand, SaveCommand> settings;
};

struct JobSettings
{
    cntk::DataType type = cntk::DataType::Float;
    std::vector<std::filesystem::path> includeFolders;
    size_t threads = 0;
    bool isParallel = false;
    std::filesystem::path doneFile;
    std::vector<Command> commands; ///< Those of `command=`, in order.
    std::vector<std::string> warnings;
};

/// `hasPeers` is the default of `parallelTrain`.
JobSettings ReadJob(const Block& config, const std::vector<std::filesystem::path>& includeFolders, bool hasPeers);

/// The network must be given. `print` also gets the warnings about SimpleNetworkBuilder's settings.
Network Build(const NetworkSettings& network, const BuildOptions& options);
} // namespace lockstep::brainscript
