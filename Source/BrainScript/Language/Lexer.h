// Splits BrainScript into tokens, and replaces each `include` with the tokens of its file.
#pragma once

#include "BrainScript/Text/Source.h"

namespace lockstep::brainscript
{
constexpr size_t MostNestedIncludes = 50;
constexpr size_t MostTokens = 1'000'000;

struct Token
{
    enum class Kind
    {
        Number,
        String,
        Name,
        Symbol, ///< Punctuation or a keyword.
        End,
    };

    Kind kind;
    std::string text;
    Position position;
    double number = 0;
};

/// The last token has the kind End. An included file is looked for at its path as written, then beside the file that
/// includes it, and then in `folders`.
std::vector<Token> Tokenize(const SourceText& source, const std::vector<std::filesystem::path>& folders);
} // namespace lockstep::brainscript
