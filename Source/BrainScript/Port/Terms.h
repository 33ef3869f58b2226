// A network as a graph of C++ expressions. It has no cycle: in a recurrence, a placeholder stands for the delay.
#pragma once

#include "BrainScript/Layers/Layers.h"
#include "BrainScript/Library/Network.h"
#include "BrainScript/Port/Code.h"

#include <deque>

namespace lockstep::brainscript::port
{
/// One call of a BrainScript function, which becomes a call in C++ if there are others like it.
struct Scope
{
    bool Contains(const Scope* other) const;

    Scope* outer = nullptr; ///< Null for the network itself.
    size_t depth = 0;
    std::string name;
    std::vector<const Frame*> calls; ///< Whose arguments give names to the parameters.
    std::map<const Term*, std::string> argumentNames;
    bool isLibrary = false;
};

struct Term
{
    struct Name
    {
        std::string member;
        const Scope* scope;
    };

    /// Those of `code` and then those of `closing`.
    std::vector<Term*> Operands(bool withClosing) const;

    Code code;
    Code closing;            ///< What replaces a placeholder.
    std::vector<Name> names; ///< The innermost comes first.
    std::string hint = "h";  ///< In case it needs a variable and has no name.
    std::string label;       ///< The name that the function has at run time.
    Scope* scope = nullptr;

    std::string type = "Variable";
    Code infix;               ///< "a + b", if `code` is "Plus(a, b)".
    bool takesLabel = false;  ///< As one more argument of the call that `code` ends in.
    bool hasOwnLabel = false; ///< `code` gives it already.
    bool isFixed = true;      ///< It depends on no input, so it may move to where it is used.
    bool isPinned = false;    ///< It is a variable of the network itself.
    bool isLink = false;      ///< A layer or a function of the config, which reads best on a line of its own.
    std::vector<Code> chain;  ///< If `code` applies these layers to its last operand.
    std::string activation;   ///< Its function, if that can be a layer.
    Code withActivation;      ///< The last layer of `chain`, if it has an option for an activation.
};

/// What the rest of the program needs to know of the network.
struct NetworkNeeds
{
    std::vector<cntk::Variable> nodes; ///< These keep their names.
    double dropoutRate = 0;
};

class Terms
{
public:
    Terms(const Network& described, const NetworkNeeds& wanted);

    Term* Of(const cntk::Variable& variable, const Node* consumer);
    Term* Add(Term term);
    bool Has(const cntk::Variable& variable) const { return m_terms.contains(variable); }

    /// `value` as the config's name for it, if the argument is written as one.
    Piece Named(Piece value, const Frame* call, const std::string& argument);

    const Network& network;
    const NetworkNeeds& needs;
    Scope top;
    std::deque<Scope> scopes;
    std::deque<Term> all;                                           ///< Each comes after the operands of its `code`.
    std::map<std::string, std::pair<std::string, Piece>> constants; ///< By the config's name, with the identifier.
    Identifiers globals;
    std::map<std::string, double> rateMultipliers;
    bool readsMatrices = false;

    /// Makes the closing of each placeholder, and moves each fixed term to the scope that uses it.
    void Finish();

private:
    Scope* ScopeOf(const Frame* frame);
    std::vector<Term::Name> NamesOf(const Object& object);
    Term* Make(const cntk::Variable& variable, const Node* node, bool isOutput);
    Term* MakeLayer(const Node& node, const LayerDescription& layer);

    std::unordered_map<cntk::Variable, Term*> m_terms;
    std::unordered_map<cntk::Variable, const Node*> m_nodes;
    std::map<const LayerDescription*, size_t> m_applications;
    std::map<const LayerDescription*, Term*> m_sharedLayers;
    std::map<const Frame*, Scope*> m_scopeOfFrame;
    std::deque<std::function<void()>> m_closings;
};

/// Throws the error that says that a node cannot be ported.
[[noreturn]] void RefuseNode(const Node* node, const std::string& what);

std::vector<double> StoredElements(const cntk::Variable& stored);

Term InputTerm(Terms& terms, const cntk::Variable& input, const Node* node);

/// `own` is null if it is only a part of the node `within`.
Term StoredTerm(Terms& terms, const cntk::Variable& stored, const Node* own, const Node* within);

/// A literal, if `variable` is a constant of one element without a name in the config.
std::optional<Code> ScalarCode(const Terms& terms, const cntk::Variable& variable, const Node* node);

/// Nothing if the function is a block that has to be written out. `operand` gives the code of one.
std::optional<Term> OperatorTerm(const cntk::FunctionPtr& function, const Node* node, double dropoutRate,
                                 const std::function<Code(const cntk::Variable&)>& operand);

/// With `hasActivation`, it has the option "activation", for the caller to fill in. It is empty if there is none.
Code LayerCode(Terms& terms, const LayerDescription& layer, bool hasActivation);
} // namespace lockstep::brainscript::port
