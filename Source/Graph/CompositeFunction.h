// A whole graph: a root function and everything that the root depends on.
#pragma once

#include "Graph/BuiltInFunction.h"

#include <mutex>

namespace lockstep
{
class GraphRunner;

class CompositeFunction final : public BuiltInFunction
{
public:
    CompositeFunction(const FunctionPtr& root, const std::wstring& name);

    // The Execution layer defines this. The runner holds the graph's compiled plans, and is made on first use.
    GraphRunner& Runner();

    // The Serialization layer defines these.
    CNTK::Dictionary Serialize() const override;
    size_t CurrentVersion() const override;

private:
    void InferOutputs(std::vector<Variable>& outputs) override { outputs = RawOutputs(); }

    std::once_flag m_hasRunner;
    std::shared_ptr<GraphRunner> m_runner;
};
} // namespace lockstep
