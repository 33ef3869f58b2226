#include "Graph/CompositeFunction.h"

namespace lockstep
{
CompositeFunction::CompositeFunction(const FunctionPtr& root, const std::wstring& name)
    : BuiltInFunction({}, {}, root->RootFunction(), name, L"CompositeFunctionOpName", L"CompositeFunction")
{
    RawOutputs(); // Inferring now reports a mistake where it is made, and leaves threads nothing to write.
}
} // namespace lockstep

namespace CNTK
{
FunctionPtr AsComposite(const FunctionPtr& rootFunction, const std::wstring& name)
{
    if (!rootFunction)
        lockstep::ThrowInvalidArgument("AsComposite: the function is null");
    return rootFunction->IsComposite() ? rootFunction
                                       : std::make_shared<lockstep::CompositeFunction>(rootFunction, name);
}
} // namespace CNTK
