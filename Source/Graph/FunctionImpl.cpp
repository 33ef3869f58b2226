#include "Graph/FunctionImpl.h"

#include "Base/Errors.h"
#include "Base/Text.h"

namespace lockstep
{
std::vector<Variable>& FunctionImpl::Outputs()
{
    if (root)
        return Of(*root).Outputs();
    if (!cachedOutputs.empty())
        return cachedOutputs;
    if (isInferring)
        ThrowLogicError("InferOutputs of {} asked for the outputs that it is to make", ToUtf8(self.OpName()));

    std::vector<Variable> outputs;
    {
        isInferring = true;
        const std::shared_ptr<bool> reset(&isInferring, [](bool* flag) { *flag = false; });
        InferOutputs(outputs);
    }
    if (outputs.empty())
        ThrowLogicError("InferOutputs of {} must add an OutputVariable", ToUtf8(self.OpName()));
    for (size_t i = 0; i < outputs.size(); ++i)
        if (IsOwnerlessOutput(outputs[i]))
            SetUid(outputs[i], uid + L"_Output_" + std::to_wstring(i));
    return cachedOutputs = std::move(outputs);
}
} // namespace lockstep
