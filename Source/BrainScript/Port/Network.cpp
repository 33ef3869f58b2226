// The function that builds a network, after those for its repeated blocks.
#include "BrainScript/Language/Interpreter.h"
#include "BrainScript/Port/Body.h"
#include "BrainScript/Port/Program.h"
#include "BrainScript/Text/Words.h"

#include <fmt/format.h>

namespace lockstep::brainscript::port
{
namespace
{
std::string ConstantsText(const Terms& terms, const std::string& users)
{
    std::string text;
    for (const auto& [name, constant] : terms.constants)
        if (const auto& [identifier, value] = constant; users.find(identifier) != std::string::npos)
            text += fmt::format("{} {} = {};\n", value.type == "size_t" ? "constexpr size_t" : "inline const NDShape",
                                identifier, value.text);
    return text.empty() ? text : text + "\n";
}

std::string NetworkText(Terms& terms, size_t scores)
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
    std::vector<const Statistic*> statistics;
    terms.Finish();
    for (const Term& term : terms.all)
        terms.globals.ReserveThoseIn(term.code + term.closing);
    for (const Statistic& statistic : terms.network.statistics)
        if (terms.Has(statistic.value))
        {
            if (!statistic.of.IsInput())
                throw std::runtime_error(fmt::format("cannot port the node '{}': it is a statistic of '{}', which is not an input",
                                                     Narrow(statistic.value.Name()), Narrow(statistic.of.Name())));
            statistics.push_back(&statistic);
            roots.push_back(terms.Of(statistic.value, nullptr));
        }

    const std::string functions = ExtractFunctions(terms, roots);
    const Body body(terms.top, roots, terms.globals);
    const auto named = body.values.begin() + std::ssize(terms.needs.nodes);
    std::vector<Code> members{".model = Combine({" + Joined({body.values.begin(), named}) + "})",
                              ".scores = {" + Joined({body.values.begin(), body.values.begin() + static_cast<ptrdiff_t>(scores)}) + "}"};
    std::vector<Code> entries;
    for (size_t i = 0; i < statistics.size(); ++i)
        entries.push_back("{" + Joined({named[static_cast<ptrdiff_t>(i)], QuotedWide(Narrow(statistics[i]->of.Name())),
                                        statistics[i]->isInverseDeviation ? "Statistic::InvStdDev" : "Statistic::Mean"}) + "}");
    if (!entries.empty())
        members.push_back(".statistics = {" + Joined(entries) + "}");
    const std::string text = fmt::format("{}inline Network BuildNetwork()\n{{\n{}    return {{{}}};\n}}\n", functions,
                                         body.statements.Text(), Joined(members).Text());
    return ConstantsText(terms, text) + text;
}
} // namespace

PortedNetwork PortNetwork(const Network& network, const std::vector<cntk::Variable>& scores,
                          const std::vector<cntk::Variable>& others, double dropoutRate, const std::string& space,
                          Program& program)
{
    // A role may spread a node's total over the samples, which only the trainer needs.
    NetworkNeeds needs{{scores.front()}, dropoutRate};
    for (const std::vector<cntk::Variable>* nodes : {&scores, &others})
        for (const cntk::Variable& node : *nodes)
            if (std::ranges::count(needs.nodes, node.Name(), &cntk::Variable::Name) == 0)
                needs.nodes.push_back(network.nodes.at(Narrow(node.Name())));
    Terms terms(network, needs);
    std::string text;
    Interpreter::WithDeepStack([&] { text = NetworkText(terms, scores.size()); });

    program.networks += fmt::format("\nnamespace {0}\n{{\n{1}}} // namespace {0}\n", space, text);
    if (terms.readsMatrices)
        program.helpers.insert(Helper::ReadMatrix);
    return {space + "::BuildNetwork()", terms.rateMultipliers};
}
} // namespace lockstep::brainscript::port
