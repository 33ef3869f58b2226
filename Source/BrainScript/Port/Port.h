// `lockstep port`: a config as a C++ program.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace lockstep::brainscript
{
/// Writes a program into `folder`, and returns the paths of its files. `arguments` are those of `cntk`, and `print`
/// gets each warning. Without `overwrites`, nothing is written if one of the files exists with other contents.
std::vector<std::filesystem::path> Port(const std::vector<std::string>& arguments, const std::filesystem::path& folder,
                                        bool overwrites, const std::function<void(const std::string&)>& print);
} // namespace lockstep::brainscript
