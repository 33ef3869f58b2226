// What the actions of one worker share.
#pragma once

#include "BrainScript/Actions/Log.h"
#include "BrainScript/Commands/Commands.h"

namespace lockstep::brainscript
{
struct Session
{
    bool IsMain() const { return rank == 0; }

    /// Every worker calls these.
    std::vector<double> SumOverWorkers(std::vector<double> terms) const;
    size_t FromMain(size_t value) const;

    /// The others wait. Work that may outlast their wait calls its argument now and then.
    using Pulse = std::function<void()>;
    void RunOnMain(const std::function<void(const Pulse&)>& work) const;

    const JobLog& log;
    cntk::DistributedCommunicatorPtr communicator;
    size_t rank, workers;
    BuildOptions options;
};

void Run(const TrainCommand& command, const Session& session);
void Run(const TestCommand& command, const Session& session);
void Run(const CrossValidationCommand& command, const Session& session);
void Run(const WriteCommand& command, const Session& session);
void Run(const DumpCommand& command, const Session& session);
void Run(const SaveCommand& command, const Session& session);

/// Refuses a network whose statistics would stay 0.
Network BuildWithoutData(const NetworkSettings& settings, const Session& session);

Network NetworkFor(const PassSettings& pass, const Session& session);

/// As in CNTK, a name that the network lacks is only warned of, and without any left the result is `otherwise`.
std::vector<cntk::Variable> NodesNamed(const std::vector<Setting>& names, const Network& network,
                                       const std::vector<cntk::Variable>& otherwise, const JobLog& log);

/// ": did you mean ...?", or nothing.
std::string SuggestNode(const std::string& name, const Network& network);

/// CNTK's name for what computes a node.
std::string OperationOf(const cntk::Variable& node, const Network& network);

std::vector<cntk::Variable> WithoutRepeats(const std::vector<cntk::Variable>& nodes);
std::vector<double> ElementsOf(const cntk::NDArrayView& view);
} // namespace lockstep::brainscript
