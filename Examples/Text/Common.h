// The LSTM, the training and test loops, and the main function, which the two text examples share.
#pragma once

#include <CNTKLibrary.h>
#include <Lockstep/Layers.h>

#include <cstdio>
#include <filesystem>
#include <string>

namespace text
{
using namespace cntk;
using namespace cntk::Layers;

/// Layers::LSTM would also work, but this shows how to write a recurrence by hand. The code describes one time step.
/// Placeholders stand for the values of the previous step, and the last line replaces them to close the loop.
inline FunctionPtr Lstm(const Variable& x, size_t size)
{
    const Variable outputBefore = PlaceholderVariable({size}, x.DynamicAxes());
    const Variable cellBefore = PlaceholderVariable({size}, x.DynamicAxes());
    const FunctionPtr fromState = Linear(4 * size, {.bias = false})(outputBefore);
    const FunctionPtr gates = Linear(4 * size)(x) + fromState;
    const auto gate = [&, width = static_cast<int>(size)](int i) {
        return Slice(gates, {Axis(0)}, {i * width}, {(i + 1) * width});
    };
    const FunctionPtr cell = ElementTimes(Sigmoid(gate(0)), cellBefore) + ElementTimes(Sigmoid(gate(1)), Tanh(gate(2)));
    const FunctionPtr output = ElementTimes(Sigmoid(gate(3)), Tanh(cell));
    return output->ReplacePlaceholders({{outputBefore, PastValue(output)}, {cellBefore, PastValue(cell)}});
}

/// Reads this worker's share of the next minibatch, and matches each input of `loss` with the stream of the same name.
/// The result is empty at the end of the data.
inline std::unordered_map<Variable, MinibatchData> Next(MinibatchSource& source, size_t size, const FunctionPtr& loss)
{
    std::unordered_map<Variable, MinibatchData> arguments;
    if (const auto& minibatch = source.GetNextMinibatch(size); !minibatch.empty())
        for (const Variable& input : loss->Arguments())
            arguments[input] = minibatch.at(source.StreamInfo(input.Name()));
    return arguments;
}

inline void Train(Trainer& trainer, MinibatchSource& source, size_t size)
{
    for (auto batch = Next(source, size, trainer.LossFunction()); !batch.empty();
         batch = Next(source, size, trainer.LossFunction()))
    {
        trainer.TrainMinibatch(batch);
        if (batch.begin()->second.sweepEnd)
            trainer.SummarizeTrainingProgress();
    }
}

/// Returns the mean of the trainer's metric over the samples of `labels` in a file. Only the calling worker takes part.
inline double Test(Trainer& trainer, const std::wstring& file, const std::vector<StreamConfiguration>& streams,
                   const Variable& labels, size_t size)
{
    const auto source = CNTKTextFormatReader(file, streams, {.randomize = false, .maxSweeps = 1, .distributed = false});
    double sum = 0;
    double samples = 0;
    for (auto batch = Next(*source, size, trainer.LossFunction()); !batch.empty();
         batch = Next(*source, size, trainer.LossFunction()))
    {
        const auto count = static_cast<double>(batch.at(labels).numberOfSamples);
        sum += count * trainer.TestMinibatch(batch);
        samples += count;
    }
    return sum / samples;
}

/// Parses the command line FOLDER [SWEEPS], calls `run`, and returns the exit status.
inline int Main(int argc, char** argv, size_t defaultSweeps, void (*run)(size_t sweeps))
{
    try
    {
        const std::string sweeps = argc == 3 ? argv[2] : std::to_string(defaultSweeps);
        if (argc < 2 || argc > 3 || sweeps.find_first_not_of("0123456789") != std::string::npos || sweeps.empty())
            throw std::invalid_argument("give the folder that convert.py has written, and perhaps a number of sweeps");
        std::filesystem::current_path(argv[1]);
        RunWorkers([&] { run(std::stoul(sweeps)); });
        return 0;
    }
    catch (const std::exception& error)
    {
        std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
        return 1;
    }
}
} // namespace text
