// Calls of a BrainScript function whose statements differ only in literals become one C++ function, and those literals
// its parameters. Any other call is written out where it is made.
#include "BrainScript/Port/Body.h"

#include <fmt/ranges.h>
#include <ranges>

namespace lockstep::brainscript::port
{
namespace
{
struct Instance
{
    Scope* scope;
    Term* result;
    Code code;
    std::vector<std::pair<Term*, std::string>> parameters;
    Identifiers identifiers;
    std::vector<Code> arguments{};
};

// Finds the scopes that can become functions, with the result of each. Such a scope has exactly one result, and is not
// part of a loop that leaves it, because the rest of that loop would not exist yet when the function is called.
std::map<const Scope*, Term*> ResultsOfScopes(Terms& terms, const std::vector<Term*>& roots)
{
    std::map<const Term*, size_t> indices;
    for (const Term& term : terms.all)
        indices.emplace(&term, indices.size());
    std::map<const Scope*, std::set<Term*>> exports;
    std::map<const Scope*, size_t> lastImport;
    const auto note = [&](const Scope* user, Term* operand) {
        for (const Scope* scope = operand->scope; !scope->Contains(user); scope = scope->outer)
            exports[scope].insert(operand);
        for (const Scope* scope = user; !scope->Contains(operand->scope) && !operand->isInputIndependent;
             scope = scope->outer)
            lastImport[scope] = std::max(lastImport[scope], indices[operand]);
    };
    for (Term* root : roots)
        note(&terms.top, root);
    for (const Term& term : terms.all)
        for (Term* operand : term.Operands(true))
            note(term.scope, operand);

    std::map<const Scope*, Term*> results;
    for (const auto& [scope, used] : exports)
        if (used.size() == 1 && lastImport[scope] <= indices[*used.begin()] && (*used.begin())->type == "Variable")
            results[scope] = *used.begin();
    return results;
}

// Groups the scopes by how many levels of possible functions they contain, innermost first.
std::map<size_t, std::vector<Scope*>> ByHeight(Terms& terms, const std::map<const Scope*, Term*>& results)
{
    std::map<const Scope*, size_t> heights;
    for (const Scope& scope : std::views::reverse(terms.scopes))
        heights[scope.outer] = std::max(heights[scope.outer], heights[&scope] + results.count(&scope));
    std::map<size_t, std::vector<Scope*>> levels;
    for (Scope& scope : terms.scopes)
        if (results.contains(&scope))
            levels[heights[&scope]].push_back(&scope);
    return levels;
}

std::string FormOf(const Code& code)
{
    std::string form;
    for (const Piece& piece : code.pieces)
        form += piece.key + (piece.kind == Piece::Kind::Text ? piece.text : piece.type) + '\1';
    return form;
}

bool HasNumbers(const Lazy& lazy, const std::vector<double>& numbers)
{
    std::vector<double> own;
    const Array* array = As<Array>(lazy.value);
    for (const Lazy* item :
         array != nullptr ? std::vector<const Lazy*>(array->items.begin(), array->items.end()) : std::vector{&lazy})
        if (const double* number = std::get_if<double>(&item->value);
            number != nullptr && item->state == Lazy::State::Done)
            own.push_back(*number);
    const bool repeats = numbers.size() == 1 && !own.empty() && std::ranges::count(own, numbers[0]) == std::ssize(own);
    return repeats || (!own.empty() && own == numbers);
}

// Names the parameter for a literal after an argument in the config that has the literal's value in every call.
std::string ParameterName(const std::vector<Instance>& instances, size_t index)
{
    const Piece& first = instances[0].code.pieces[index];
    for (size_t call = 0; call < instances[0].scope->calls.size() && first.kind != Piece::Kind::Seed; ++call)
        for (const auto& argument : instances[0].scope->calls[call]->arguments)
            if (std::ranges::all_of(instances, [&](const Instance& instance) {
                    const std::vector<const Frame*>& calls = instance.scope->calls;
                    return call < calls.size() && calls[call]->arguments.contains(argument.first) &&
                           HasNumbers(*calls[call]->arguments.at(argument.first), instance.code.pieces[index].numbers);
                }))
                return argument.first;
    return first.hint;
}

// Literals with the same key can share a parameter.
std::string SharingKey(const std::vector<Instance>& instances, size_t index)
{
    const Piece& first = instances[0].code.pieces[index];
    std::string key = first.type;
    for (const Instance& instance : instances)
    {
        const Piece& piece = instance.code.pieces[index];
        key += '\1' + (piece.kind == Piece::Kind::Seed ? NumberText(piece.numbers[0] - first.numbers[0]) : piece.text);
    }
    return key;
}

// Replaces the literals that differ between calls by parameters. It returns the body, and adds the parameters to
// `signature` and their values to each instance's arguments.
Code Generalized(std::vector<Instance>& instances, std::vector<std::string>& signature)
{
    Code body = instances[0].code;
    std::vector<std::pair<std::string, std::vector<size_t>>> shared;
    for (size_t index = 0; index < body.pieces.size(); ++index)
    {
        Piece& piece = body.pieces[index];
        bool differs = false;
        for (const Instance& instance : instances)
        {
            differs = differs || instance.code.pieces[index].text != piece.text;
            piece.isDefault = piece.isDefault && instance.code.pieces[index].isDefault;
        }
        if (!differs)
            continue;
        const std::string key = SharingKey(instances, index);
        const auto group = std::ranges::find(shared, key, [](const auto& entry) { return entry.first; });
        (group != shared.end() ? *group : shared.emplace_back(key, std::vector<size_t>())).second.push_back(index);
    }

    const auto isSeed = [&](const auto& entry) { return body.pieces[entry.second[0]].kind == Piece::Kind::Seed; };
    std::ranges::stable_partition(shared, std::not_fn(isSeed));
    for (const auto& entry : shared)
    {
        const auto offset = [&](size_t index) { return isSeed(entry) ? body.pieces[index].numbers[0] : 0; };
        const size_t least = std::ranges::min(entry.second, {}, offset);
        const std::string name = instances[0].identifiers.Like(ParameterName(instances, least));
        signature.push_back(body.pieces[least].type + " " + name);
        for (Instance& instance : instances)
        {
            Piece argument = instance.code.pieces[least];
            argument.hint = name;
            argument.isArgument = true;
            argument.key.clear();
            argument.isDefault = false;
            instance.arguments.emplace_back(argument);
        }
        for (const size_t index : entry.second)
            body.pieces[index].text =
                offset(index) == offset(least) ? name : fmt::format("{} + {}", name, offset(index) - offset(least));
    }
    return body;
}

std::string DefineFunction(Terms& terms, std::vector<Instance>& instances)
{
    std::vector<std::string> signature;
    for (const auto& [term, name] : instances[0].parameters)
        signature.push_back(fmt::format("const {}& {}", term->type, name));
    for (Instance& instance : instances)
        for (const auto& parameter : instance.parameters)
            instance.arguments.emplace_back(parameter.first);
    const Code body = Generalized(instances, signature);

    const std::string name = terms.globals.Like(instances[0].scope->name);
    for (const Instance& instance : instances)
    {
        Term call;
        call.code = Called(name, instance.arguments);
        call.names = instance.result->names;
        std::erase_if(call.names, [&](const Term::Name& own) { return instance.scope->Contains(own.scope); });
        call.label = instance.result->label;
        call.scope = instance.scope->outer;
        call.isInputIndependent = instance.result->isInputIndependent;
        call.wantsOwnLine = true;
        *instance.result = call;
    }
    return fmt::format("inline Variable {}({})\n{{\n{}}}\n\n", name, fmt::join(signature, ", "), body.Text());
}
} // namespace

std::string ExtractFunctions(Terms& terms, const std::vector<Term*>& roots)
{
    const std::map<const Scope*, Term*> results = ResultsOfScopes(terms, roots);
    std::string definitions;
    for (const auto& [height, scopes] : ByHeight(terms, results))
    {
        std::map<std::string, size_t> indices;
        std::vector<std::vector<Instance>> groups;
        for (Scope* scope : scopes)
        {
            Term* result = results.at(scope);
            const Body body(*scope, {result}, terms.globals);
            const Code code = body.statements + "    return " + body.values[0] + ";\n";
            if (body.size < (scope->isLibrary ? 6U : 2U))
                continue;
            const size_t index = indices.emplace(scope->name + FormOf(code), groups.size()).first->second;
            groups.resize(indices.size());
            groups[index].push_back({scope, result, code, body.parameters, body.identifiers});
        }
        for (std::vector<Instance>& instances : groups)
            if (instances.size() > 1)
                definitions += DefineFunction(terms, instances);
    }
    return definitions;
}
} // namespace lockstep::brainscript::port
