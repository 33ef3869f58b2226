// `lockstep port`: a config as a C++ program.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace lockstep::brainscript
{
/// `arguments` are those of `cntk`. Unless it `overwrites`, it writes nothing if a file is there with other contents.
/// `print` gets each warning. Returns the files of the program.
std::vector<std::filesystem::path> Port(const std::vector<std::string>& arguments, const std::filesystem::path& folder,
                                        bool overwrites, const std::function<void(const std::string&)>& print);
} // namespace lockstep::brainscript
