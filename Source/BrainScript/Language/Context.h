// What the Interpreter's own sources share.
#pragma once

#include "BrainScript/Language/Interpreter.h"

namespace lockstep::brainscript
{
/// Where an expression is evaluated. CNTK names a node by the path of members and arguments that leads to it.
struct Interpreter::Context
{
    Record* scope;
    std::string path;

    Context Plus(const std::string& suffix) const;
    Context Inside(const std::string& part) const { return Plus(path.empty() ? part : "." + part); }
};

/// One level of recursion, for as long as it lives.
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

/// The functions on numbers, strings and arrays.
void DefineBuiltIns(Interpreter& interpreter);
} // namespace lockstep::brainscript
