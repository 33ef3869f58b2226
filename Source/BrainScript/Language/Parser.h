// BrainScript's syntax tree.
#pragma once

#include "BrainScript/Language/Lexer.h"

#include <deque>
#include <map>

namespace lockstep::brainscript
{
constexpr size_t MostNestedExpressions = 500;

struct Expression
{
    enum class Kind
    {
        Number,
        String,    ///< `text`
        Boolean,   ///< `number` is 0 or 1.
        Name,      ///< `text`
        Member,    ///< `operands[0].text`
        Index,     ///< `operands[0][operands[1]]`
        Call,      ///< `operands[0](operands[1], ..., named...)`
        Function,  ///< `text(operands[1], ..., named...) = operands[0]`
        Record,    ///< `{ named... }`
        List,      ///< `operands[0] : operands[1] : ...`
        Range,     ///< `array[operands[0]..operands[1]](operands[2])`
        Condition, ///< `if operands[0] then operands[1] else operands[2]`
        Unary,     ///< `text operands[0]`
        Binary,    ///< `operands[0] text operands[1]`
        New,       ///< `new text operands[0]`
    };

    Kind kind = Kind::Number;
    Position position;
    std::string text;
    double number = 0;
    std::vector<const Expression*> operands;
    std::map<std::string, const Expression*> named;
};

/// Owns all expressions. They do not own each other, so a deep tree can be freed without recursion.
using Syntax = std::deque<Expression>;

const Expression& ParseExpression(std::vector<Token> tokens, Syntax& syntax);

/// Parses the members of a record that are written without brackets around them.
const Expression& ParseMembers(std::vector<Token> tokens, Syntax& syntax);
} // namespace lockstep::brainscript
