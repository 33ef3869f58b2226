// The part of the standard library that is written in BrainScript: the .bs files of this layer.
#pragma once

#include <vector>

namespace lockstep::brainscript
{
struct Script
{
    const char* name;
    const char* text;
};

std::vector<Script> LibraryScripts();
} // namespace lockstep::brainscript
