// A graph with its blocks opened, in which a recurrence shows whichever blocks it passes through.
#pragma once

#include "Base/Components.h"
#include "Graph/Operator.h"
#include "Graph/Traversal.h"

#include <deque>
#include <map>

namespace lockstep
{
class FlatGraph
{
public:
    static constexpr size_t NoNode = SIZE_MAX;

    /// The graph itself, or one use of a block's body.
    struct Scope
    {
        Scope* outer = nullptr;
        const CNTK::Function* block = nullptr;
        VariableMap arguments;
        std::map<const CNTK::Function*, Scope*> bodies;
        std::map<const CNTK::Function*, size_t> nodes;
    };

    /// A leaf of the whole graph, or an output of a node.
    struct Value
    {
        Variable variable;
        size_t node = NoNode;
        size_t output = 0;
    };

    /// An operator, a program's own function, or a block that has a shortcut.
    struct Node
    {
        FunctionPtr function;
        Scope* scope = nullptr;
        std::vector<Value> operands;
    };

    /// Throws if a loop has no delay.
    explicit FlatGraph(const std::vector<Variable>& roots);

    /// One of the roots, or an operand of a node in `scope`.
    Value Find(const Variable& variable, Scope* scope = nullptr);

    const Node& operator[](size_t node) const { return m_nodes[node]; }

    /// Within a loop, only a delay comes before an operand of its own, and that is the first.
    const std::vector<Component>& Order() const { return m_order; }

    /// Tells this use of a function from every other: the function, and then the blocks around it.
    std::vector<const CNTK::Function*> PathOf(size_t node) const;

    /// For errors.
    std::string NameOf(size_t node) const;
    std::string NamesOf(const std::vector<size_t>& nodes) const;

private:
    Scope* BodyOf(const CNTK::Function& block, Scope& scope);

    std::deque<Scope> m_scopes{1};
    std::deque<Node> m_nodes;
    std::vector<Component> m_order;
};
} // namespace lockstep
