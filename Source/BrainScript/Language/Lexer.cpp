#include "BrainScript/Language/Lexer.h"

#include "BrainScript/Text/Error.h"
#include "BrainScript/Text/Words.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace lockstep::brainscript
{
namespace
{
constexpr std::array<std::string_view, 8> Keywords{"include", "new", "true", "false", "if", "then", "else", "array"};
constexpr std::array<std::string_view, 14> TwoCharacterSymbols{"[|", "|]", "**", ".*", "||", "&&", "<<",
                                                               ">>", "==", ">=", "!=", "<=", "=>", ".."};
constexpr std::string_view OneCharacterSymbols = "=;,[](){}+-*/%!<>:.";

bool IsDecimalDigit(char c)
{
    return c >= '0' && c <= '9';
}

bool StartsName(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

class Scanner
{
public:
    explicit Scanner(const SourceText& source) : m_source(source), m_text(source.Chars()) {}

    Token Next()
    {
        SkipSpaceAndComments();
        const std::string_view rest = Rest();
        if (rest.empty())
            return {Token::Kind::End, "", Here()};
        if (IsDecimalDigit(rest[0]) || (rest[0] == '.' && rest.size() > 1 && IsDecimalDigit(rest[1])))
            return Number();
        if (StartsName(rest[0]))
            return Name();
        if (rest[0] == '"' || rest[0] == '\'')
            return String();
        if (std::ranges::count(TwoCharacterSymbols, rest.substr(0, 2)) != 0)
            return Take(Token::Kind::Symbol, 2);
        if (OneCharacterSymbols.find(rest[0]) == std::string_view::npos)
            Fail(Here(), "this character has no meaning in BrainScript");
        return Take(Token::Kind::Symbol, 1);
    }

private:
    std::string_view Rest() const { return m_text.substr(m_offset); }
    Position Here() const { return m_source.At(m_offset); }

    Token Take(Token::Kind kind, size_t length)
    {
        Token token{kind, std::string(Rest().substr(0, length)), Here()};
        m_offset += length;
        return token;
    }

    void SkipSpaceAndComments()
    {
        for (;;)
        {
            m_offset = std::min(m_text.find_first_not_of(" \t\r\n\f\v", m_offset), m_text.size());
            if (Rest().starts_with('#') || Rest().starts_with("//"))
                m_offset = std::min(m_text.find('\n', m_offset), m_text.size());
            else if (!Rest().starts_with("/*"))
                return;
            else if (const size_t end = m_text.find("*/", m_offset + 2); end != std::string_view::npos)
                m_offset = end + 2;
            else
                Fail(Here(), "this comment has no closing */");
        }
    }

    Token Number()
    {
        const std::string_view rest = Rest();
        double number = 0;
        const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), number);
        if (error != std::errc())
            Fail(Here(), "this number is out of range");
        const auto length = static_cast<size_t>(end - rest.data());
        const bool startsRange = rest.substr(length - 1).starts_with("..");
        Token token = Take(Token::Kind::Number, length - (startsRange ? 1 : 0));
        token.number = number;
        return token;
    }

    Token Name()
    {
        const std::string_view rest = Rest();
        const std::string_view word(
            rest.begin(), std::ranges::find_if(rest, [](char c) { return !StartsName(c) && !IsDecimalDigit(c); }));
        return Take(std::ranges::count(Keywords, word) != 0 ? Token::Kind::Symbol : Token::Kind::Name, word.size());
    }

    // Strings have no escape sequences, so a backslash stands for itself.
    Token String()
    {
        const size_t end = Rest().find(Rest()[0], 1);
        if (end == std::string_view::npos)
            Fail(Here(), "this string has no closing quote");
        Token token = Take(Token::Kind::String, end + 1);
        token.text = token.text.substr(1, end - 1);
        return token;
    }

    const SourceText& m_source;
    std::string_view m_text;
    size_t m_offset = 0;
};

std::filesystem::path FindInclude(const Token& name, std::vector<std::filesystem::path> folders)
{
    if (name.position.file)
        folders.insert(folders.begin(), std::filesystem::path(name.position.file->name).parent_path());
    const std::filesystem::path path = PortablePath(name.text);
    std::vector candidates{path};
    for (const std::filesystem::path& folder : folders)
        candidates.insert(candidates.end(), {folder / path, folder / path.filename()});
    std::error_code ignored;
    for (const std::filesystem::path& candidate : candidates)
        if (std::filesystem::is_regular_file(candidate, ignored))
            return candidate;
    Fail(name.position, "there is no file '{}' in the current folder or beside the config", name.text);
}

// `count` also counts each `include`, so that files with nothing but includes cannot multiply without limit.
Token AppendTokens(const SourceText& source, const std::vector<std::filesystem::path>& folders, size_t depth,
                   size_t& count, std::vector<Token>& tokens)
{
    for (Scanner scanner(source);;)
    {
        Token token = scanner.Next();
        if (++count > MostTokens)
            Fail(token.position, "the network's description is longer than the limit of {} tokens", MostTokens);
        if (token.kind == Token::Kind::End)
            return token;
        if (token.kind != Token::Kind::Symbol || token.text != "include")
        {
            tokens.push_back(std::move(token));
            continue;
        }
        const Token name = scanner.Next();
        if (name.kind != Token::Kind::String)
            Fail(name.position, "'include' must be followed by a path in quotes");
        if (Lowercase(PortablePath(name.text).filename().string()) == "cntk.core.bs")
            continue; // The standard library is built in.
        if (depth == MostNestedIncludes)
            Fail(name.position, "includes are nested deeper than the limit of {}: does a file include itself?", depth);
        AppendTokens(SourceText::Read(FindInclude(name, folders), name.position), folders, depth + 1, count, tokens);
    }
}
} // namespace

std::vector<Token> Tokenize(const SourceText& source, const std::vector<std::filesystem::path>& folders)
{
    std::vector<Token> tokens;
    size_t count = 0;
    const Token end = AppendTokens(source, folders, 0, count, tokens);
    tokens.push_back(end);
    return tokens;
}
} // namespace lockstep::brainscript
