// Turns terms into C++ statements and functions.
#pragma once

#include "BrainScript/Port/Terms.h"

namespace lockstep::brainscript::port
{
/// The statements that compute `results` in a scope. Literals stay separate pieces, so that they can become parameters.
class Body
{
public:
    Body(const Scope& scope, const std::vector<Term*>& results, Identifiers taken);

    Code statements;
    std::vector<Code> values;                              ///< The expression of each result.
    std::vector<std::pair<Term*, std::string>> parameters; ///< The terms of outer scopes, with their names here.
    size_t size = 0;                                       ///< The number of terms.
    Identifiers identifiers;

private:
    void CountUses(Term* term);
    void JoinLayers(Term& term);
    std::string NameOf(const Term& term) const;
    Code Expression(Term& term, std::vector<std::string>& temporaries);
    Code Use(Term& term, const Term* user, std::vector<std::string>& temporaries);
    Code Declare(Term& term, const Code& value, const std::vector<std::string>& temporaries, bool isTemporary);
    void CloseLoops();

    const Scope& m_scope;
    std::map<const Term*, size_t> m_uses;
    std::map<const Term*, std::string> m_variables;
    std::map<const Term*, std::string> m_names;
    std::map<std::string, size_t> m_declarations; // The index of the piece with each variable's `const`.
    std::vector<Term*> m_order;
    std::vector<Term*> m_openPlaceholders;      // Placeholders that have not been replaced yet.
    std::vector<std::string> m_freeTemporaries; // Temporaries that can be reused, since their values have been read.
};

/// Turns scopes that occur several times into functions, and returns their definitions. `roots` stay in the network.
std::string ExtractFunctions(Terms& terms, const std::vector<Term*>& roots);
} // namespace lockstep::brainscript::port
