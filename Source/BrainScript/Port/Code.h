// C++ text in the making. Whatever comes from a config enters it through the functions here, so that it stays text.
#pragma once

#include <CNTKLibrary.h>

#include <map>
#include <set>
#include <string_view>

namespace lockstep::brainscript::port
{
struct Term;

struct Piece
{
    enum class Kind
    {
        Text,
        Operand,
        Value, ///< A literal, which becomes a parameter if it differs among the calls of a function.
        Seed,  ///< Likewise, but seeds that keep their distance share a parameter.
    };

    Kind kind = Kind::Text;
    std::string text{};
    Term* operand = nullptr;
    std::string type{};
    std::string hint{};            ///< The name of such a parameter.
    std::vector<double> numbers{}; ///< To find the config's own name for it.

    bool isArgument = false; ///< Of a function of the config. A comment then says which.

    /// Neighbours with a key are one list of designated initializers, which leaves out the defaults.
    std::string key{};
    bool isDefault = false;
};

struct Code
{
    Code() = default;
    Code(const char* text) : Code(std::string(text)) {}
    Code(std::string text) : pieces{{.text = std::move(text)}} {}
    Code(Piece piece) : pieces{std::move(piece)} {}
    Code(Term* operand) : pieces{{.kind = Piece::Kind::Operand, .operand = operand}} {}

    Code& operator+=(const Code& other);

    /// There must be no operand left.
    std::string Text() const;

    std::vector<Piece> pieces;
};

Code operator+(Code left, const Code& right);
Code Joined(const std::vector<Code>& items);

/// `function(items...)`
Code Called(const std::string& function, const std::vector<Code>& items);

/// The C++ function of each elementwise operator in the library's registry, by Function::OpName.
const std::map<std::string, std::string>& ElementwiseFunctions();

// Literals.

std::string NumberText(double number);

/// The short decimal that a float was made from, if `number` is one.
double Unrounded(double number);

std::string Quoted(std::string_view utf8);
std::string QuotedWide(std::string_view utf8);

/// For the rest of a line after `//`.
std::string CommentText(std::string_view utf8);

Piece NumberValue(double number, const std::string& hint);
Piece SizeValue(size_t size, const std::string& hint);
Piece IntValue(int number, const std::string& hint);
Piece FlagValue(bool flag, const std::string& hint);
Piece NameValue(std::string_view utf8);
Piece SeedValue(size_t seed);
Piece ShapeValue(const cntk::NDShape& shape, const std::string& hint);
std::string AxisText(const cntk::Axis& axis);

/// A call of the initializer's function. Without `spellsAll` it leaves the ranks and the seed to a layer.
Code InitializerCode(const cntk::ParameterInitializer& init, bool spellsAll);

/// Hands out identifiers that differ from each other and from every word that C++ or the generated code needs.
class Identifiers
{
public:
    std::string Like(std::string_view name);
    void ReserveThoseIn(const Code& code); ///< The functions that it calls.

private:
    std::set<std::string> m_taken;
};

/// Breaks lines of more than 120 columns after commas, and aligns the rest with the open bracket.
std::string Wrapped(const std::string& text);
} // namespace lockstep::brainscript::port
