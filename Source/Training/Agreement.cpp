#include "Training/Agreement.h"

#include "Base/Errors.h"
#include "Base/Text.h"

#include <algorithm>
#include <sstream>

namespace lockstep
{
std::string DescribeParameters(const std::vector<Parameter>& parameters)
{
    std::string text;
    for (size_t i = 0; i < parameters.size(); ++i)
        text += fmt::format("parameter {} '{}' {} of {} on a {}\n", i, ToUtf8(parameters[i].Name()),
                            Describe(parameters[i].Shape()), DataTypeName(parameters[i].GetDataType()),
                            IsGpu(parameters[i].Value()->Device()) ? "GPU" : "CPU");
    return text;
}

void RequireSameDescription(const Team& team, const std::string& description)
{
    struct Digest
    {
        size_t hash;
        size_t length;

        bool operator==(const Digest&) const = default;
    };
    const Patience patience = team.For("the comparison of models before the first step");
    std::vector<Digest> digests;
    team.collectives->AllGatherInto(digests, {std::hash<std::string>()(description), description.size()}, patience);
    const auto different =
        std::ranges::find_if(digests, [&](const Digest& digest) { return digest != digests.front(); });
    if (different == digests.end())
        return;

    const auto linesOf = [&](size_t rank) {
        std::string text = description;
        text.resize(digests[rank].length);
        team.collectives->Broadcast(std::as_writable_bytes(std::span(text)), rank, patience);
        return std::istringstream(text + "nothing more\n");
    };
    const auto rank = static_cast<size_t>(different - digests.begin());
    std::istringstream first = linesOf(0);
    std::istringstream other = linesOf(rank);
    std::string firstLine;
    std::string otherLine;
    while (firstLine == otherLine && std::getline(first, firstLine))
        std::getline(other, otherLine);
    ThrowRuntimeError("the ranks do not train the same model: rank 0 has {}, but rank {} has {}", firstLine, rank,
                      otherLine);
}

void BroadcastParameters(const Team& team, const std::vector<Parameter>& parameters)
{
    for (Parameter parameter : parameters)
    {
        const std::span bytes(WritableBytesOf(*parameter.Value()),
                              ByteSize(parameter.GetDataType(), parameter.Shape()));
        team.ReducerOf(parameter.Value()->Device())
            .Broadcast(bytes, 0, team.For("the broadcast of the initial parameters"));
        parameter.RecordValueUpdate();
    }
}
} // namespace lockstep
