// Private classes of the Interpreter that its source files share.
#pragma once

#include "BrainScript/Language/Interpreter.h"

namespace lockstep::brainscript
{
/// The scope in which an expression is evaluated, and the path of members and arguments that leads to the expression.
/// CNTK uses that path as the name of a node.
struct Interpreter::Context
{
    Record* scope;
    std::string path;

    Context Plus(const std::string& suffix) const;
    Context Inside(const std::string& part) const { return Plus(path.empty() ? part : "." + part); }
};

/// Counts one level of recursion against MostNestedEvaluations for as long as the object exists.
class Interpreter::Nesting
{
public:
    Nesting(Interpreter& interpreter, const Position& position, const Frame* frame);
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --m_depth; }

private:
    size_t& m_depth;
};

/// Defines the built-in functions on numbers, strings and arrays.
void DefineBuiltIns(Interpreter& interpreter);
} // namespace lockstep::brainscript
