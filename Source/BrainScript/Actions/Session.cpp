#include "BrainScript/Actions/Session.h"

#include "BrainScript/Text/Words.h"

#include <chrono>

namespace lockstep::brainscript
{
std::vector<double> Session::SumOverWorkers(std::vector<double> terms) const
{
    if (workers > 1)
        communicator->AggregateInPlace({std::make_shared<cntk::NDArrayView>(cntk::NDShape{terms.size()}, terms)},
                                       communicator->Workers());
    return terms;
}

size_t Session::FromMain(size_t value) const
{
    return static_cast<size_t>(SumOverWorkers({IsMain() ? static_cast<double>(value) : 0})[0]);
}

void Session::RunOnMain(const std::function<void(const Pulse&)>& work) const
{
    using Clock = std::chrono::steady_clock;
    constexpr size_t goesOn = 1;
    Clock::time_point last = Clock::now();
    if (IsMain())
        work([&] {
            if (Clock::now() - last < std::chrono::seconds(1))
                return;
            FromMain(goesOn);
            last = Clock::now();
        });
    while (FromMain(0) == goesOn)
    {
    }
}

Network BuildWithoutData(const NetworkSettings& settings, const Session& session)
{
    Network network = Build(settings, session.options);
    if (!network.statistics.empty())
        throw std::runtime_error("the network has Mean or InvStdDev nodes, which only the action train computes: "
                                 "build them there, and load its model here");
    return network;
}

Network NetworkFor(const PassSettings& pass, const Session& session)
{
    return pass.network.IsGiven() ? BuildWithoutData(pass.network, session)
                                  : LoadNetwork(pass.modelPath, session.options.device);
}

std::string SuggestNode(const std::string& name, const Network& network)
{
    std::vector<std::string> names;
    names.reserve(network.nodes.size());
    for (const auto& node : network.nodes)
        names.push_back(node.first);
    return DidYouMean(name, names);
}

std::vector<cntk::Variable> NodesNamed(const std::vector<Setting>& names, const Network& network,
                                       const std::vector<cntk::Variable>& otherwise, const JobLog& log)
{
    std::vector<cntk::Variable> nodes;
    for (const Setting& name : names)
        if (const auto node = network.nodes.find(name.Text()); node != network.nodes.end())
            nodes.push_back(node->second);
        else
            log.Warn(name.Where(),
                     fmt::format("the network has no node '{}'{}", name.Text(), SuggestNode(name.Text(), network)));
    return WithoutRepeats(nodes.empty() ? otherwise : nodes);
}

std::string OperationOf(const cntk::Variable& node, const Network& network)
{
    if (const auto known = network.operations.find(Narrow(node.Name())); known != network.operations.end())
        return known->second;
    return node.IsOutput() ? Narrow(node.Owner()->OpName()) : node.IsInput() ? "InputValue" : "LearnableParameter";
}

std::vector<cntk::Variable> WithoutRepeats(const std::vector<cntk::Variable>& nodes)
{
    std::vector<cntk::Variable> distinct;
    for (const cntk::Variable& node : nodes)
        if (std::ranges::count(distinct, node) == 0)
            distinct.push_back(node);
    return distinct;
}

std::vector<double> ElementsOf(const cntk::NDArrayView& view)
{
    cntk::NDArrayView dense(view.GetDataType(), view.Shape(), cntk::DeviceDescriptor::CPUDevice());
    dense.CopyFrom(view);
    const size_t count = view.Shape().TotalSize();
    if (view.GetDataType() == cntk::DataType::Float)
        return {dense.DataBuffer<float>(), dense.DataBuffer<float>() + count};
    return {dense.DataBuffer<double>(), dense.DataBuffer<double>() + count};
}
} // namespace lockstep::brainscript
