#include "Distributed/ReplicaSync.h"

#include "Base/Errors.h"
#include "Base/Text.h"
#include "Distributed/ObjectCollectives.h"
#include "Graph/Variable.h"

namespace lockstep
{
std::string DescribeParameters(const std::vector<Parameter>& parameters)
{
    std::string text;
    for (size_t i = 0; i < parameters.size(); ++i)
        text += fmt::format("parameter {} '{}' {} of {} on a {}\n", i, ToUtf8(parameters[i].Name()),
                            Describe(parameters[i].Shape()), DataTypeName(parameters[i].GetDataType()),
                            ToUtf8(DeviceKindName(parameters[i].Value()->Device().Type())));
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
        .Broadcast({WritableBytesOf(value), ByteSize(value.GetDataType(), value.Shape())}, root, group.For(activity));
    RecordValueUpdate(stored);
}

void BroadcastParameters(const ProcessGroup& group, const std::vector<Parameter>& parameters)
{
    for (const Parameter& parameter : parameters)
        BroadcastValue(group, parameter, 0, "the broadcast of the initial parameters");
}
} // namespace lockstep
