// Prints the function that builds a network, preceded by the functions for its repeated blocks.
#include "BrainScript/Language/Interpreter.h"
#include "BrainScript/Port/Body.h"
#include "BrainScript/Port/Program.h"
#include "BrainScript/Text/Words.h"

#include <boost/algorithm/string/split.hpp>
#include <fmt/ranges.h>

namespace lockstep::brainscript::port
{
namespace
{
constexpr const char* ArgumentFinder =
    R"(inline Variable ArgumentNamed(const FunctionPtr& model, const std::wstring& name)
{
    for (const Variable& argument : model->Arguments())
        if (argument.Name() == name)
            return argument;
    throw std::runtime_error("the model lacks one of the inputs that the test needs");
}

)";

constexpr const char* ValueFinder =
    R"(inline NDArrayViewPtr ValueNamed(const FunctionPtr& model, const std::wstring& name)
{
    for (const Variable& leaf : model->Inputs())
        if (leaf.Name() == name)
            return leaf.GetValue()->DeepClone(/*readOnly=*/false);
    throw std::runtime_error("the model lacks one of the parameters that the edited network needs");
}

)";

std::string ConstantsText(const Terms& terms, const std::string& users)
{
    std::string text;
    for (const auto& [name, constant] : terms.constants)
        if (const auto& [identifier, value] = constant; users.find(identifier) != std::string::npos)
            text += fmt::format("{} {} = {};\n", value.type == "size_t" ? "constexpr size_t" : "inline const NDShape",
                                identifier, value.text);
    return text.empty() ? text : text + "\n";
}

// Splits a line such as "h = Block(h, /*seed=*/12);" into the text before the seed, and the seed.
std::pair<std::string, long> SplitAtSeed(const std::string& line)
{
    const size_t end = line.size() - std::min<size_t>(line.size(), 2);
    const std::string start = line.substr(0, line.substr(0, end).find_last_not_of("0123456789") + 1);
    const bool assigns = line.find(" = ") == line.find(' ', 4) && line.ends_with(");") && start.size() < end;
    if (!assigns || !(start.ends_with("/*seed=*/") || start.ends_with("seed + ")))
        return {"", 0};
    return {start, std::stol(line.substr(start.size()))};
}

// Turns three or more consecutive lines that differ only in evenly spaced seeds into a loop.
std::string WithLoops(const std::string& text, const std::string& counter)
{
    std::vector<std::string> lines;
    boost::split(lines, text, [](char letter) { return letter == '\n'; });
    std::vector<std::string> folded;
    for (size_t first = 0, count = 1; first < lines.size(); first += count)
    {
        const auto [start, seed] = SplitAtSeed(lines[first]);
        const long step = first + 1 < lines.size() ? SplitAtSeed(lines[first + 1]).second - seed : 0;
        for (count = 1; !start.empty() && first + count < lines.size(); ++count)
            if (SplitAtSeed(lines[first + count]) != std::pair(start, seed + step * static_cast<long>(count)))
                break;
        count = count < 3 ? 1 : count;
        folded.push_back(count == 1
                             ? lines[first]
                             : fmt::format("    for (size_t {0} = 0; {0} < {1}; ++{0})\n    {2}{3} {4} {5} * {0});",
                                           counter, count, start, seed, step < 0 ? '-' : '+', std::abs(step)));
    }
    return fmt::format("{}", fmt::join(folded, "\n"));
}

std::string NetworkText(Terms& terms, size_t criteria)
{
    std::vector<Term*> roots;
    for (const cntk::Variable& node : terms.needs.nodes)
    {
        // Two names for one function need an Alias.
        Term* term = terms.Of(node, nullptr);
        const std::string name = Narrow(node.Name());
        if (!term->label.empty() && term->label != name)
        {
            Term alias;
            alias.code = term;
            term = terms.Add(alias);
        }
        term->label = name;
        roots.push_back(term);
    }
    const auto named = std::ssize(roots);
    std::vector<const Statistic*> statistics;
    for (const Statistic& statistic : terms.network.statistics)
        if (terms.Has(statistic.value))
        {
            statistics.push_back(&statistic);
            roots.insert(roots.end(), {terms.Of(statistic.value, nullptr), terms.Of(statistic.of, nullptr)});
        }
    terms.Finish();
    for (const Term& term : terms.all)
        terms.globals.ReserveThoseIn(term.code + term.backEdge);

    const std::string counter = terms.globals.Like("block");
    const std::string functions = ExtractFunctions(terms, roots);
    const Body body(terms.top, roots, terms.globals);
    auto value = body.values.begin();
    std::vector<Code> members{".model = Combine({" + Joined({value, value + named}) + "})",
                              ".criteria = {" + Joined({value, value + static_cast<ptrdiff_t>(criteria)}) + "}"};
    const auto addList = [&](const char* member, const std::vector<Code>& entries) {
        if (!entries.empty())
            members.push_back(fmt::format(".{} = {{", member) + Joined(entries) + "}");
    };
    std::vector<Code> entries;
    value += named;
    for (const Statistic* statistic : statistics)
    {
        entries.push_back(
            "{" +
            Joined({value[0], value[1], fmt::format("/*isInverseDeviation=*/{}", statistic->isInverseDeviation)}) +
            "}");
        value += 2;
    }
    addList("statistics", std::exchange(entries, {}));
    for (const auto& [name, multiplier] : terms.rateMultipliers)
        entries.emplace_back(fmt::format("{{{}, {}}}", QuotedWide(name), NumberText(Unrounded(multiplier))));
    addList("learningRateMultipliers", std::exchange(entries, {}));
    const auto nodes = terms.needs.nodes.begin();
    for (const std::wstring& input : PaddedInputsOf(terms.network, {nodes, nodes + static_cast<ptrdiff_t>(criteria)}))
        entries.emplace_back(QuotedWide(Narrow(input)));
    addList("paddedInputs", entries);
    const std::string text = fmt::format("{}inline TrainableModel BuildNetwork()\n{{\n{}    return {{{}}};\n}}\n",
                                         functions, body.statements.Text(), Joined(members).Text());
    return ConstantsText(terms, text) + WithLoops(text, counter);
}
} // namespace

std::string PortNetwork(const Network& network, const std::vector<cntk::Variable>& criteria,
                        const std::vector<cntk::Variable>& others, std::optional<double> dropoutRate,
                        const std::string& command, Program& program)
{
    // A criterion may be a wrapper that splits a node's total over the samples. The port takes the node itself.
    NetworkNeeds needs{{criteria.front()}, dropoutRate.value_or(0), !dropoutRate, program.editedLeaves};
    for (const std::vector<cntk::Variable>* nodes : {&criteria, &others})
        for (const cntk::Variable& node : *nodes)
            if (std::ranges::count(needs.nodes, node.Name(), &cntk::Variable::Name) == 0)
                needs.nodes.push_back(network.nodes.at(Narrow(node.Name())));
    Terms terms(network, needs);
    std::string text;
    Interpreter::WithDeepStack([&] { text = NetworkText(terms, criteria.size()); });

    std::string space = command.ends_with("Network") ? command : command + "Network";
    space[0] = static_cast<char>(std::tolower(space[0]));
    space = program.functions.Like(space);
    if (text.find("ArgumentNamed(") != std::string::npos)
        text.insert(0, ArgumentFinder);
    if (text.find("ValueNamed(") != std::string::npos)
        text.insert(0, ValueFinder);
    program.networks += fmt::format("\nnamespace {0}\n{{\n{1}}} // namespace {0}\n", space, text);
    return space + "::BuildNetwork";
}
} // namespace lockstep::brainscript::port
