// A network as BrainScript describes it: nodes that may form cycles, are named late, and leave dimensions open.
// Only when all is evaluated does each become variables of the public API.
#pragma once

#include "BrainScript/Language/Value.h"

#include <CNTKLibrary.h>

#include <optional>
#include <set>

namespace lockstep::brainscript
{
class Operands;
using Dimensions = std::vector<size_t>; ///< 0 stands for one that is to be inferred.
using NodeMaker = std::function<cntk::Variable(Operands&)>;

struct Node : Object
{
    enum class Form
    {
        Plain,
        Elementwise, ///< In a loop, its shape follows from whichever inputs are known.
        Delay,       ///< Its first input may depend on it.
        Criterion,   ///< In CNTK it is a sum over the minibatch. `output` has the terms.
        Stored,      ///< A parameter or constant, which is made once a consumer has had its say on `shape`.
        Input,
    };

    const char* Kind() const override { return "a node"; }
    Lazy* Member(Interpreter& interpreter, const std::string& member) override;
    std::vector<std::string> MemberNames() const override;

    /// Evaluates the late ones.
    const std::vector<Node*>& Inputs();

    std::string operation; ///< CNTK's name for it, such as "Times".
    std::string name;
    Form form = Form::Plain;
    std::vector<Node*> inputs;
    std::function<std::vector<Node*>()> lateInputs; ///< A delay's, which are evaluated after everything else.
    std::set<std::string> tags;
    const Frame* frame = nullptr; ///< The call that made it, or a stand-in for an operator.

    /// As far as it is known without the inputs. A loop needs it of whatever takes a delayed value and has weights.
    Dimensions shape;

    /// Makes the output. In a loop it is also tried on stand-ins, so it must make its parameters only once.
    NodeMaker make;

    /// Otherwise inputs on another sequence axis are moved to that of the first, since CNTK compares only lengths.
    bool mixesAxes = false;

    // Of a Stored node.
    double learningRateMultiplier = 1;
    std::optional<cntk::ParameterInitializer> initializer; ///< None if it has its values from a file or a literal.
    std::filesystem::path valuesFile;

    cntk::Variable output;
};

/// What a NodeMaker sees.
class Operands
{
public:
    virtual ~Operands() = default;

    virtual size_t Count() const = 0;
    virtual cntk::Variable operator[](size_t index) = 0;

    std::vector<cntk::Variable> All()
    {
        std::vector<cntk::Variable> all;
        all.reserve(Count());
        for (size_t i = 0; i < Count(); ++i)
            all.push_back((*this)[i]);
        return all;
    }

    /// Does not make a parameter, and so may have zeros.
    virtual Dimensions Shape(size_t index) = 0;

    /// If that input is a parameter with open dimensions, it takes them from `offer`.
    virtual void Infer(size_t index, const Dimensions& offer) = 0;

    const Node* node = nullptr;
    std::wstring name; ///< For the last function of the output. Without it an Alias is added.
    cntk::DataType type = cntk::DataType::Float;
    cntk::DeviceDescriptor device = cntk::DeviceDescriptor::CPUDevice();
};
} // namespace lockstep::brainscript
