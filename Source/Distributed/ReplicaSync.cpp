#include "Distributed/ReplicaSync.h"

#include "Base/Digest.h"
#include "Base/Errors.h"
#include "Base/Text.h"
#include "Base/Worker.h"
#include "Distributed/ObjectCollectives.h"
#include "Graph/Variable.h"

namespace lockstep
{
namespace
{
std::string DescribeConstant(const CNTK::Variable& constant, size_t index)
{
    return fmt::format("constant {} '{}' {}", index, ToUtf8(constant.Name()), Describe(constant.Shape()));
}

bool CanBeBroadcast(const NDArrayView& value)
{
    return !value.IsSparse() && !value.IsReadOnly();
}

uint64_t DigestOfAnyFormat(const NDArrayView& view)
{
    if (!view.IsSparse())
        return DigestOf(view);
    const auto [starts, rows, values] = ColumnsOnHost(view);
    const auto bytes = [](const void* data, size_t size) {
        return std::string_view(static_cast<const char*>(data), size);
    };
    return MixBytes(
        MixBytes(MixBytes(0, bytes(starts.data(), starts.size_bytes())), bytes(rows.data(), rows.size_bytes())),
        bytes(values, rows.size() * DataTypeSize(view.GetDataType())));
}
} // namespace

std::string DescribeParameters(const std::vector<Parameter>& parameters)
{
    std::string text;
    for (size_t i = 0; i < parameters.size(); ++i)
        text += fmt::format("parameter {} '{}' {} of {} on a {}\n", i, ToUtf8(parameters[i].Name()),
                            Describe(parameters[i].Shape()), DataTypeName(parameters[i].GetDataType()),
                            ToUtf8(DeviceKindName(parameters[i].Value()->Device().Type())));
    return text;
}

std::string DescribeConstants(const std::vector<CNTK::Variable>& constants)
{
    std::string text;
    for (size_t i = 0; i < constants.size(); ++i)
    {
        const NDArrayView& value = *constants[i].GetValue();
        text += fmt::format("{} of {} on a {}", DescribeConstant(constants[i], i), DataTypeName(value.GetDataType()),
                            ToUtf8(DeviceKindName(value.Device().Type())));
        text += CanBeBroadcast(value)
                    ? "\n"
                    : fmt::format(", which is read-only or sparse, with values whose hash is {:016x}\n",
                                  DigestOfAnyFormat(value));
    }
    return text;
}

void RequireSameDescription(const ProcessGroup& group, const std::string& description)
{
    RequireSameLines(group, description, "the comparison of models before the first update",
                     "the ranks do not train the same model");
}

void BroadcastValue(const ProcessGroup& group, const CNTK::Variable& stored, size_t root, const char* activity)
{
    NDArrayView& value = *stored.GetValue();
    group.CollectivesFor(value.Device())
        .Broadcast({WritableBytesOf(value), ByteSize(value.GetDataType(), value.Shape())}, root,
                   group.WaitContextFor(activity));
    RecordValueUpdate(stored);
}

void BroadcastConstants(const ProcessGroup& group, const std::vector<CNTK::Variable>& constants,
                        const std::function<bool(size_t)>& isRanksOwn)
{
    if (constants.empty())
        return;
    constexpr const char* activity = "the broadcast of the constants";
    std::vector<uint64_t> own(constants.size());
    for (size_t i = 0; i < constants.size(); ++i)
        if (const NDArrayView& value = *constants[i].GetValue(); CanBeBroadcast(value) && !isRanksOwn(i))
            own[i] = DigestOf(value);
    std::vector<uint64_t> all(own.size() * group.Size());
    group.collectives->AllGather(std::as_bytes(std::span(own)), std::as_writable_bytes(std::span(all)),
                                 group.WaitContextFor(activity));
    bool hasWarned = false;
    for (size_t i = 0; i < constants.size(); ++i)
    {
        size_t rank = 1;
        while (rank < group.Size() && all[rank * own.size() + i] == all[i])
            ++rank;
        if (rank == group.Size())
            continue;
        if (group.Rank() == 0 && !std::exchange(hasWarned, true))
            Log(CNTK::TraceLevel::Warning,
                fmt::format("{} differs between ranks 0 and {}, so all ranks take the constants of rank 0: use an "
                            "input for a value that is meant to differ",
                            DescribeConstant(constants[i], i), rank));
        BroadcastValue(group, constants[i], 0, activity);
    }
}

void BroadcastParameters(const ProcessGroup& group, const std::vector<Parameter>& parameters)
{
    for (const Parameter& parameter : parameters)
        BroadcastValue(group, parameter, 0, "the broadcast of the initial parameters");
}
} // namespace lockstep
