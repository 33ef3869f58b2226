#include "Graph/CompositeFunction.h"

namespace lockstep
{
CompositeFunction::CompositeFunction(const FunctionPtr& root, const std::wstring& name)
    : BuiltInFunction({}, {}, root->RootFunction(), name, L"CompositeFunctionOpName", L"CompositeFunction")
{
    RawOutputs(); // So that a mistake shows where it is made, and threads later only read.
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
