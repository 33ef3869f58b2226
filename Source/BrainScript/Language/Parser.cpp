#include "BrainScript/Language/Parser.h"

#include "BrainScript/Text/Error.h"

#include <set>
#include <utility>

namespace lockstep::brainscript
{
namespace
{
class ExpressionParser
{
public:
    using Kind = Expression::Kind;

    ExpressionParser(std::vector<Token> tokens, Syntax& syntax) : m_tokens(std::move(tokens)), m_syntax(syntax) {}

    Expression* Parse(int leastPrecedence = 0)
    {
        if (++m_depth > MostNestedExpressions)
            Fail(Peek().position, "expressions are nested deeper than the limit of {}", MostNestedExpressions);
        Expression* left = Operand();
        while (Precedence() >= leastPrecedence)
            left = Extend(left);
        --m_depth;
        return left;
    }

    Expression* Members(const Position& start)
    {
        Expression* record = Make(Kind::Record, start);
        while (Peek().kind == Token::Kind::Name)
        {
            const Token& name = Take();
            AddNamed(*record, name.text, name.position, Definition(name));
            Accept(";");
        }
        return record;
    }

    const Expression& Finish(const Expression* result)
    {
        if (Peek().kind != Token::Kind::End)
            Unexpected("the end");
        return *result;
    }

private:
    static constexpr int UnaryPrecedence = 8;

    const Token& Peek() const { return m_tokens[m_next]; }
    const Token& Take() { return m_tokens[m_next++]; }
    bool Is(std::string_view symbol) const { return Peek().kind == Token::Kind::Symbol && Peek().text == symbol; }

    bool Accept(std::string_view symbol)
    {
        const bool isThere = Is(symbol);
        m_next += isThere ? 1 : 0;
        return isThere;
    }

    [[noreturn]] void Unexpected(const std::string& wanted, const std::vector<Note>& notes = {}) const
    {
        const std::string found = Peek().kind == Token::Kind::End      ? "the end"
                                  : Peek().kind == Token::Kind::String ? "a string"
                                                                       : "'" + Peek().text + "'";
        throw Error(Peek().position, fmt::format("expected {}, but found {}", wanted, found), notes);
    }

    void Expect(const std::string& symbol)
    {
        if (!Accept(symbol))
            Unexpected("'" + symbol + "'");
    }

    void Close(const Token& opening)
    {
        const std::string symbol = opening.text == "("   ? ")"
                                   : opening.text == "{" ? "}"
                                   : opening.text == "[" ? "]"
                                                         : "|]";
        if (!Accept(symbol))
            Unexpected("'" + symbol + "'", {{opening.position, "to match this"}});
    }

    const Token& Name()
    {
        if (Peek().kind != Token::Kind::Name)
            Unexpected("a name");
        return Take();
    }

    Expression* Make(Kind kind, const Position& position, std::string text = "",
                     std::vector<const Expression*> operands = {})
    {
        return &m_syntax.emplace_back(Expression{kind, position, std::move(text), 0, std::move(operands), {}});
    }

    static void AddNamed(Expression& owner, const std::string& name, const Position& position, const Expression* value)
    {
        if (const auto [earlier, isNew] = owner.named.emplace(name, value); !isNew)
            throw Error(position, fmt::format("'{}' is defined twice", name),
                        {{earlier->second->position, "the first is here"}});
    }

    // The precedence of the next token as an infix or postfix operator, or -1 if it cannot continue an expression.
    int Precedence() const
    {
        static const std::map<std::string, int> levels{{"=>", 0}, {":", 1},  {">>", 2}, {"<<", 2}, {"||", 3}, {"&&", 4},
                                                       {"==", 5}, {"!=", 5}, {"<", 5},  {"<=", 5}, {">", 5},  {">=", 5},
                                                       {"+", 6},  {"-", 6},  {"*", 7},  {"/", 7},  {".*", 7}, {"**", 7},
                                                       {"%", 7},  {".", 9},  {"[", 9},  {"(", 9},  {"{", 9}};
        const auto found = levels.find(Peek().text);
        return Peek().kind == Token::Kind::Symbol && found != levels.end() ? found->second : -1;
    }

    Expression* Operand()
    {
        const Token& token = Peek();
        if (token.kind == Token::Kind::Name || token.kind == Token::Kind::String)
            return Make(token.kind == Token::Kind::Name ? Kind::Name : Kind::String, token.position, Take().text);
        if (token.kind == Token::Kind::Number || Is("true") || Is("false"))
        {
            Expression* literal =
                Make(token.kind == Token::Kind::Number ? Kind::Number : Kind::Boolean, token.position);
            literal->number = Take().text == "true" ? 1 : token.number;
            return literal;
        }
        if (Accept("+") || Accept("-") || Accept("!"))
            return Make(Kind::Unary, token.position, token.text, {Parse(UnaryPrecedence)});
        if (Accept("if"))
            return Condition(token);
        if (Accept("array"))
            return Range(token);
        if (Accept("new"))
        {
            const Token& type = Name();
            return Make(Kind::New, type.position, type.text, {Bracketed()});
        }
        return Bracketed();
    }

    Expression* Bracketed()
    {
        const Token& opening = Peek();
        Expression* inside = nullptr;
        if (Accept("("))
            inside = Parse();
        else if (Accept("{") || Accept("["))
            inside = Members(opening.position);
        else if (Accept("[|"))
        {
            inside = Make(Kind::List, opening.position);
            for (bool more = !Is("|]"); more; more = Accept(";"))
                inside->operands.push_back(Parse());
        }
        else
            Unexpected("a value");
        Close(opening);
        return inside;
    }

    Expression* Condition(const Token& keyword)
    {
        const Expression* test = Parse();
        Expect("then");
        const Expression* yes = Parse();
        Expect("else");
        return Make(Kind::Condition, keyword.position, "if", {test, yes, Parse()});
    }

    // Parses `first..last]`.
    Expression* Bounds(const Token& opening)
    {
        Expression* range = Make(Kind::Range, opening.position, "", {Parse()});
        Expect("..");
        range->operands.push_back(Parse());
        Close(opening);
        return range;
    }

    Expression* Range(const Token& keyword)
    {
        const Token& opening = Peek();
        Expect("[");
        Expression* range = Bounds(opening);
        range->position = keyword.position;
        if (!Is("("))
            Unexpected("'('");
        range->operands.push_back(Bracketed());
        return range;
    }

    Expression* Extend(Expression* left)
    {
        const int precedence = Precedence();
        const Token& symbol = Take();
        if (symbol.text == ".")
        {
            const Token& member = Name();
            return Make(Kind::Member, member.position, member.text, {left});
        }
        if (symbol.text == "(" || symbol.text == "{")
            return Arguments(Make(Kind::Call, left->position, "", {left}), symbol);
        if (symbol.text == "[")
        {
            Expression* item = Make(Kind::Index, symbol.position, "", {left, Parse()});
            Close(symbol);
            return item;
        }
        if (symbol.text == "=>")
        {
            if (left->kind != Kind::Name)
                Fail(symbol.position, "'=>' must follow a single name");
            return Make(Kind::Function, left->position, "", {Parse(), left});
        }
        const Expression* right = Parse(precedence + 1);
        if (symbol.text != ":")
            return Make(Kind::Binary, symbol.position, symbol.text, {left, right});
        Expression* list = left->kind == Kind::List ? left : Make(Kind::List, left->position, "", {left});
        list->operands.push_back(right);
        return list;
    }

    Expression* Arguments(Expression* owner, const Token& opening)
    {
        for (bool more = !Is(")") && !Is("}"); more; more = Accept(","))
            if (const Expression* argument = Parse(); argument->kind == Kind::Name && Accept("="))
                AddNamed(*owner, argument->text, argument->position, Parse());
            else
                owner->operands.push_back(argument);
        Close(opening);
        return owner;
    }

    // Parses what follows a member's name: an optional `[index:first..last]`, optional parameters, and `= value`.
    const Expression* Definition(const Token& name)
    {
        Expression* range = nullptr;
        const Expression* index = nullptr;
        if (const Token& opening = Peek(); Accept("["))
        {
            const Token& counter = Name();
            index = Make(Kind::Name, counter.position, counter.text);
            Expect(":");
            range = Bounds(opening);
        }
        Expression* function = Is("(") || Is("{") ? Parameters(name) : nullptr;
        Expect("=");
        const Expression* value = Parse();
        if (function)
            function->operands[0] = std::exchange(value, function);
        if (range)
            range->operands.push_back(Make(Kind::Function, name.position, "", {value, index}));
        return range ? range : value;
    }

    Expression* Parameters(const Token& name)
    {
        Expression* function = Arguments(Make(Kind::Function, name.position, name.text, {nullptr}), Take());
        std::set<std::string> seen;
        for (size_t i = 1; i < function->operands.size(); ++i)
        {
            const Expression& parameter = *function->operands[i];
            if (parameter.kind != Kind::Name)
                Fail(parameter.position, "a parameter must be a name");
            if (!seen.insert(parameter.text).second || function->named.contains(parameter.text))
                Fail(parameter.position, "there are two parameters named '{}'", parameter.text);
        }
        return function;
    }

    std::vector<Token> m_tokens;
    Syntax& m_syntax;
    size_t m_next = 0;
    size_t m_depth = 0;
};
} // namespace

const Expression& ParseExpression(std::vector<Token> tokens, Syntax& syntax)
{
    ExpressionParser parser(std::move(tokens), syntax);
    return parser.Finish(parser.Parse());
}

const Expression& ParseMembers(std::vector<Token> tokens, Syntax& syntax)
{
    const Position start = tokens.front().position;
    ExpressionParser parser(std::move(tokens), syntax);
    return parser.Finish(parser.Members(start));
}
} // namespace lockstep::brainscript
