// A whole graph, which can run.
#pragma once

#include "Graph/BuiltInFunction.h"
#include "Graph/InvocationPool.h"

namespace lockstep
{
class CompositeFunction final : public BuiltInFunction
{
public:
    CompositeFunction(const FunctionPtr& root, const std::wstring& name);

    CNTK::BackPropStatePtr Run(const ValueMap& arguments, ValueMap& outputs, const DeviceDescriptor& device,
                               const std::unordered_set<Variable>& retained,
                               const std::unordered_set<Variable>& excluded);

    void Backward(const CNTK::BackPropStatePtr& state, const ValueMap& rootGradients, ValueMap& gradients) override;

    // The Serialization layer defines these.
    CNTK::Dictionary Serialize() const override;
    size_t CurrentVersion() const override;

private:
    /// The variables that a call names. Each list is sorted.
    struct Call
    {
        std::vector<Variable> outputs;
        std::vector<Variable> retained;
        std::vector<Variable> excluded;
        DeviceDescriptor device;

        bool operator==(const Call&) const = default;
    };

    void InferOutputs(std::vector<Variable>& outputs) override { outputs = RawOutputs(); }
    Request RequestFor(const Call& call) const;
    InvocationPool& PoolFor(Call call);

    std::mutex m_mutex;
    std::vector<std::pair<Call, std::unique_ptr<InvocationPool>>> m_pools;
    PositionCounter m_positions;
    std::shared_ptr<CarriedState> m_state; // Made with the first pool.
};
} // namespace lockstep
