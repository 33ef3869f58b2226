// Cuts BrainScript into tokens, and follows its `include`s.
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

/// The last token is the End. A file is looked for as it is named, beside the file that names it, and in `folders`.
std::vector<Token> Tokenize(const SourceText& source, const std::vector<std::filesystem::path>& folders);
} // namespace lockstep::brainscript
