#include "BrainScript/Port/Body.h"

namespace lockstep::brainscript::port
{
namespace
{
// The answer must not depend on the literals, or two calls of one function could be printed in different forms.
bool IsLong(const Code& code)
{
    size_t length = 0;
    for (const Piece& piece : code.pieces)
        length += !piece.key.empty() ? 2 : piece.kind == Piece::Kind::Text ? piece.text.size() : 3;
    return length > 70;
}
} // namespace

Body::Body(const Scope& scope, const std::vector<Term*>& results, Identifiers taken)
    : identifiers(std::move(taken)), m_scope(scope)
{
    for (Term* result : results)
        CountUses(result);
    for (Term* term : m_order)
        JoinLayers(*term);
    size = m_order.size();
    const bool hasLoops = std::ranges::any_of(m_order, [](const Term* term) { return !term->backEdge.pieces.empty(); });

    // The config's names are reserved first, so that generated names do not take them.
    for (const Term* term : m_order)
        if (!NameOf(*term).empty() && (hasLoops || term != results[0] || scope.outer == nullptr))
            m_names[term] = identifiers.Like(NameOf(*term));

    // The inputs come first, where a reader looks for them.
    std::vector<std::string> temporaries;
    for (Term* term : m_order)
        if (term->staysAtTopLevel && !term->isInputIndependent)
            Use(*term, nullptr, temporaries);
    for (Term* result : results)
    {
        const bool isReturned = scope.outer != nullptr && !hasLoops;
        values.push_back(isReturned ? Expression(*result, temporaries) : Use(*result, nullptr, temporaries));
    }
    CloseLoops();
}

void Body::CountUses(Term* term)
{
    if (m_uses[term]++ != 0 || !m_scope.Contains(term->scope))
        return;
    for (Term* operand : term->Operands(true))
        CountUses(operand);
    m_order.push_back(term);
}

std::string Body::NameOf(const Term& term) const
{
    if (m_scope.outer == nullptr && !term.label.empty())
        return term.label;
    for (auto name = term.names.rbegin(); name != term.names.rend(); ++name)
        if (m_scope.Contains(name->scope) || term.isInputIndependent)
            return name->member;
    return "";
}

// An activation becomes an option of the layer before it, and consecutive layers become a Sequential.
void Body::JoinLayers(Term& term)
{
    const std::vector<Term*> operands = term.Operands(false);
    if ((term.chain.empty() && term.activation.empty()) || operands.empty())
        return;
    const Term& before = *operands.back();
    if (before.chain.empty() || m_uses[&before] != 1 || !m_scope.Contains(before.scope) || !NameOf(before).empty())
        return;
    std::vector<Code> chain = before.chain;
    if (!term.chain.empty())
    {
        chain.insert(chain.end(), term.chain.begin(), term.chain.end());
    }
    else if (before.withActivation.pieces.empty() || term.activation.ends_with(')'))
    {
        chain.emplace_back(term.activation);
    }
    else
    {
        chain.back() = before.withActivation;
        std::ranges::find(chain.back().pieces, std::string("activation"), &Piece::key)->text = term.activation;
    }
    term.code = (chain.size() == 1 ? chain[0] : "Sequential({" + Joined(chain) + "})") + "(" +
                before.Operands(false).back() + ")";
    term.chain = chain;
    term.activation.clear();
    term.takesLabel = term.wantsOwnLine = true;
}

// Adds to `temporaries` the temporary variables that the expression reads.
Code Body::Expression(Term& term, std::vector<std::string>& temporaries)
{
    const bool hasLabel = m_scope.outer == nullptr && !term.label.empty() && !term.hasOwnLabel;
    const bool isInfix = !term.infix.pieces.empty() && !hasLabel;
    Code code;
    bool isRight = false;
    for (const Piece& piece : (isInfix ? term.infix : term.code).pieces)
    {
        if (piece.operand == nullptr)
        {
            isRight = isRight || piece.text == " + " || piece.text == " - ";
            code += piece;
            continue;
        }
        const Code operand = Use(*piece.operand, &term, temporaries);
        const bool isSum = !piece.operand->infix.pieces.empty() && operand.pieces.size() > 1;
        code += isInfix && isRight && isSum ? "(" + operand + ")" : operand;
    }
    if (!hasLabel)
        return code;
    if (!term.takesLabel)
        return Called("Alias", {code, QuotedWide(term.label)});
    code.pieces.back().text.pop_back();
    return code + ", " + QuotedWide(term.label) + ")";
}

Code Body::Use(Term& term, const Term* user, std::vector<std::string>& temporaries)
{
    if (m_variables.contains(&term))
        return m_variables[&term];
    if (!m_scope.Contains(term.scope))
    {
        const auto argument = m_scope.argumentNames.find(&term);
        const std::string name = argument != m_scope.argumentNames.end()          ? argument->second
                                 : term.isInputIndependent && !term.names.empty() ? term.names.back().member
                                                                                  : "x";
        return parameters.emplace_back(&term, m_variables[&term] = identifiers.Like(name)).second;
    }

    std::vector<std::string> innerTemporaries;
    Code value = Expression(term, innerTemporaries);
    if (!term.backEdge.pieces.empty())
        m_openPlaceholders.push_back(&term);
    if (user == nullptr || m_uses[&term] > 1 || !NameOf(term).empty() || !term.backEdge.pieces.empty() ||
        term.type != "Variable")
        return Declare(term, value, innerTemporaries, false);
    if ((user->wantsOwnLine && !term.isInputIndependent) || (term.wantsOwnLine && user->Operands(false).size() > 1) ||
        IsLong(value))
    {
        Code variable = Declare(term, value, innerTemporaries, true);
        temporaries.push_back(variable.Text());
        return variable;
    }
    temporaries.insert(temporaries.end(), innerTemporaries.begin(), innerTemporaries.end());
    return value;
}

Code Body::Declare(Term& term, const Code& value, const std::vector<std::string>& temporaries, bool isTemporary)
{
    m_freeTemporaries.insert(m_freeTemporaries.end(), temporaries.rbegin(), temporaries.rend());
    std::string name;
    if (isTemporary && !m_freeTemporaries.empty())
    {
        name = m_freeTemporaries.back();
        m_freeTemporaries.pop_back();
        statements.pieces[m_declarations[name]].text = "    ";
        statements += "    " + name;
    }
    else
    {
        name = m_names.contains(&term) ? m_names[&term] : identifiers.Like(isTemporary ? "h" : term.hint);
        m_declarations[name] = statements.pieces.size();
        statements += Code("    const ") + (term.type + " " + name);
    }
    statements += " = " + value + ";\n";
    return m_variables[&term] = name;
}

// A back edge may use further placeholders, which the next round replaces.
void Body::CloseLoops()
{
    while (!m_openPlaceholders.empty())
    {
        std::vector<Code> replacements;
        std::vector<std::string> temporaries;
        for (const Term* placeholder : std::exchange(m_openPlaceholders, {}))
        {
            Term delay;
            delay.code = placeholder->backEdge;
            replacements.push_back("{" + m_variables[placeholder] + ", " + Expression(delay, temporaries) + "}");
        }
        statements += "    Combine({" + Joined(values) + "})->ReplacePlaceholders({" + Joined(replacements) + "});\n";
    }
}
} // namespace lockstep::brainscript::port
