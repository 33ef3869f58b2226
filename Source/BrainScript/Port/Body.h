// Terms as statements.
#pragma once

#include "BrainScript/Port/Terms.h"

namespace lockstep::brainscript::port
{
/// The statements that compute `results` in a scope. Its literals are still pieces of their own.
class Body
{
public:
    Body(const Scope& scope, const std::vector<Term*>& results, Identifiers taken);

    Code statements;
    std::vector<Code> values;                              ///< Of the results.
    std::vector<std::pair<Term*, std::string>> parameters; ///< The terms from outside, with their names here.
    size_t size = 0;                                       ///< How many terms it has.
    Identifiers identifiers;

private:
    void CountUses(Term* term);
    void JoinLayers(Term& term);
    std::string NameOf(const Term& term) const;
    Code Expression(Term& term, std::vector<std::string>& held);
    Code Use(Term& term, const Term* user, std::vector<std::string>& held);
    Code Declare(Term& term, const Code& value, const std::vector<std::string>& held, bool isTemporary);
    void CloseLoops();

    const Scope& m_scope;
    std::map<const Term*, size_t> m_uses;
    std::map<const Term*, std::string> m_variables;
    std::map<const Term*, std::string> m_names;
    std::map<std::string, size_t> m_declarations; // The place of each variable's `const`.
    std::vector<Term*> m_order;
    std::vector<Term*> m_open;        // Placeholders that wait for their closing.
    std::vector<std::string> m_spare; // Temporaries whose values have been used.
};

/// Turns the scopes that come several times into functions, and returns their definitions. `roots` stay in the network.
std::string ExtractFunctions(Terms& terms, const std::vector<Term*>& roots);
} // namespace lockstep::brainscript::port
