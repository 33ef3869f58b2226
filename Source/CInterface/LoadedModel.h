// What a CNTK_ModelHandle points to: a model that is evaluated on the caller's own buffers.
#pragma once

#include "CNTKLibraryC.h"
#include "Lockstep/Function.h"

#include <span>

namespace lockstep
{
/// Variables with their names in UTF-8.
using NamedVariables = std::vector<std::pair<std::string, CNTK::Variable>>;

class LoadedModel
{
public:
    /// The arrays of one call of CNTK_EvaluateSequence.
    struct Call
    {
        std::span<const CNTK_Variable> inputs;
        std::span<const CNTK_Value> values;
        std::span<const bool> resets;
        std::span<const CNTK_Variable> outputs;
        std::span<const CNTK_Value> destinations; ///< Empty if the caller has no buffers for the outputs.
    };

    LoadedModel(CNTK::FunctionPtr function, const CNTK::DeviceDescriptor& device);

    LoadedModel Clone(CNTK::ParameterCloningMethod method, bool flattened) const;

    const NamedVariables& Arguments() const { return m_arguments; }
    const NamedVariables& Outputs() const { return m_outputs; }

    /// Fills the call's destinations, and returns the result of each output. A refused call leaves the recurrent state
    /// as it was.
    std::vector<CNTK::ValuePtr> Evaluate(const Call& call) const;

private:
    CNTK::FunctionPtr m_function;
    CNTK::DeviceDescriptor m_device;

    // These are kept, because finding a function's arguments takes a walk through its whole graph.
    NamedVariables m_arguments;
    NamedVariables m_outputs;
};
} // namespace lockstep
