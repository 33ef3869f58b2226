// The parts of a ported program.
#pragma once

#include "BrainScript/Commands/Commands.h"
#include "BrainScript/Port/Code.h"

namespace lockstep::brainscript::port
{
/// The pieces of Support.h that not every program needs.
enum class Helper
{
    ReadMatrix,
    Statistics,
    Dropout,
    Groups,
    Merger,
};

struct Program
{
    Identifiers functions; ///< Of Train.cpp.
    std::string readers;   ///< Their definitions.
    std::map<std::string, std::string> readerByBody;
    std::string commands;
    std::string networks;
    std::set<Helper> helpers;
};

struct PortedNetwork
{
    std::string call; ///< The expression that makes it.
    std::map<std::string, double> rateMultipliers;
};

/// The first of `scores` is the criterion. Those and `others` keep their names.
PortedNetwork PortNetwork(const Network& network, const std::vector<cntk::Variable>& scores,
                          const std::vector<cntk::Variable>& others, double dropoutRate, const std::string& space,
                          Program& program);

/// Returns the call of a function that gives the reader's MinibatchSourceConfig.
std::string PortReader(const ReaderSettings& reader, const std::string& name, Program& program);

/// The statements that make `learners` from `parameters`.
std::string PortLearners(const SgdSettings& sgd, const std::map<std::string, double>& rateMultipliers,
                         Program& program);

/// The body of the command's function.
std::string PortTraining(const TrainCommand& command, const std::string& name, const Network& network,
                         const std::vector<cntk::Variable>& tested, Program& program);

/// A list with a value for each epoch, up to the last change.
template <typename T>
std::string EpochList(std::vector<T> values, size_t epochs)
{
    values.resize(std::clamp<size_t>(epochs, 1, values.size()));
    while (values.size() > 1 && values.back() == values[values.size() - 2])
        values.pop_back();
    std::vector<Code> items;
    items.reserve(values.size());
    for (const T value : values)
        items.emplace_back(NumberText(Unrounded(static_cast<double>(value))));
    return "{" + Joined(items).Text() + "}";
}

std::string SupportHeader(cntk::DataType type, const std::set<Helper>& helpers);
} // namespace lockstep::brainscript::port
