// Fragments of generated C++. Text from a config must pass through the functions here, which escape it so that it
// cannot become code.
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
        Seed,  ///< A seed. It is like a Value, but seeds that differ by a constant share one parameter.
    };

    Kind kind = Kind::Text;
    std::string text{};
    Term* operand = nullptr;
    std::string type{};
    std::string hint{};            ///< The name to use if the literal becomes a parameter.
    std::vector<double> numbers{}; ///< The literal's value, used to find the config's name for it.

    bool isArgument = false; ///< The piece is an argument of a generated function, and is labelled with its name.

    /// Adjacent pieces with a key form one list of designated initializers, from which defaults are left out.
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

    /// Returns the C++ text. All operands must have been replaced by then.
    std::string Text() const;

    std::vector<Piece> pieces;
};

Code operator+(Code left, const Code& right);
Code Joined(const std::vector<Code>& items);

/// Returns the call `function(items...)`.
Code Called(const std::string& function, const std::vector<Code>& items);

/// The C++ function of each elementwise operator in the library's registry, by Function::OpName.
const std::map<std::string, std::string>& ElementwiseFunctions();

// Literals.

std::string NumberText(double number);

/// If `number` is a float that was widened to double, returns the short decimal that the float was made from.
double Unrounded(double number);

std::string Quoted(std::string_view utf8);
std::string QuotedWide(std::string_view utf8);

/// Makes text safe to put in a `//` comment.
std::string CommentText(std::string_view utf8);

Piece NumberValue(double number, const std::string& hint);
Piece SizeValue(size_t size, const std::string& hint);
Piece IntValue(int number, const std::string& hint);
Piece FlagValue(bool flag, const std::string& hint);
Piece NameValue(std::string_view utf8);
Piece SeedValue(size_t seed);
Piece ShapeValue(const cntk::NDShape& shape, const std::string& hint);
std::string AxisText(const cntk::Axis& axis);

/// Returns the call that makes `init`. Without `withRanksAndSeed`, it leaves those arguments for a layer to fill in.
Code InitializerCode(const cntk::ParameterInitializer& init, bool withRanksAndSeed);

/// Hands out identifiers that differ from each other and from every word that C++ or the generated code needs.
class Identifiers
{
public:
    std::string Like(std::string_view name);
    void ReserveThoseIn(const Code& code); ///< Reserves the names of the functions that `code` calls.

private:
    std::set<std::string> m_taken;
};

/// Breaks lines of more than 120 columns after commas, and aligns the rest with the open bracket.
std::string Wrapped(const std::string& text);
} // namespace lockstep::brainscript::port
