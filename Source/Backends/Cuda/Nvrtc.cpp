#include "Backends/Cuda/Nvrtc.h"

#include "Backends/Cuda/KernelCache.h"
#include "Backends/Cuda/Library.h"

#include <fmt/ranges.h>
#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <memory>

#define LOCKSTEP_NVRTC_SYMBOL(name) LOCKSTEP_SYMBOL(Nvrtc(), name)
#define LOCKSTEP_NVRTC(name, ...) Check(LOCKSTEP_NVRTC_SYMBOL(name)(__VA_ARGS__), #name)

namespace lockstep::cuda
{
namespace
{
// NVRTC opens its builtins library by name alone, which fails if their folder is not on the linker's search path. So
// the one beside NVRTC is loaded first, and the linker then recognizes the name. Without one, NVRTC searches as usual.
Library LoadWithBuiltins()
{
    Library library("NVRTC", ToolkitFiles("libnvrtc"));
    void* const version = library.Find("nvrtcVersion");
    int major = 0;
    int minor = 0;
    Dl_info found{};
    if (reinterpret_cast<decltype(&nvrtcVersion)>(version)(&major, &minor) == NVRTC_SUCCESS &&
        dladdr(version, &found) != 0)
    {
        const std::filesystem::path folder = std::filesystem::weakly_canonical(found.dli_fname).parent_path();
        dlopen((folder / fmt::format("libnvrtc-builtins.so.{}.{}", major, minor)).c_str(), RTLD_NOW | RTLD_LOCAL);
    }
    return library;
}

const Library& Nvrtc()
{
    static const Library library = LoadWithBuiltins();
    return library;
}

void Check(nvrtcResult result, const char* call)
{
    if (result != NVRTC_SUCCESS)
        throw std::runtime_error(
            fmt::format("{} failed: {}", call, LOCKSTEP_NVRTC_SYMBOL(nvrtcGetErrorString)(result)));
}

int NewestKnownUpTo(int architecture)
{
    int count = 0;
    LOCKSTEP_NVRTC(nvrtcGetNumSupportedArchs, &count);
    std::vector<int> known(static_cast<size_t>(count));
    LOCKSTEP_NVRTC(nvrtcGetSupportedArchs, known.data());
    std::erase_if(known, [&](int candidate) { return candidate > architecture; });
    if (known.empty())
        throw std::runtime_error(fmt::format("this NVRTC cannot compile for sm_{}", architecture));
    return std::ranges::max(known);
}

// Fused multiply-add is disabled, so that an update gives the same bits on every GPU and on the CPU.
constexpr std::array Options{"--std=c++17", "--device-as-default-execution-space", "--fmad=false"};
} // namespace

std::string CompileKernel(const std::string& source, int architecture)
{
    const int known = NewestKnownUpTo(architecture);
    const std::string target = fmt::format("--gpu-architecture={}_{}", known == architecture ? "sm" : "compute", known);
    std::vector<const char*> options(Options.begin(), Options.end());
    options.push_back(target.c_str());

    nvrtcProgram program = nullptr;
    LOCKSTEP_NVRTC(nvrtcCreateProgram, &program, source.c_str(), "kernel.cu", 0, nullptr, nullptr);
    const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(
        &program, LOCKSTEP_NVRTC_SYMBOL(nvrtcDestroyProgram));
    const auto fetch = [&](auto getSize, auto get) {
        size_t size = 0;
        Check(getSize(program, &size), "reading NVRTC's output");
        std::string text(size, '\0');
        Check(get(program, text.data()), "reading NVRTC's output");
        return text;
    };
    if (LOCKSTEP_NVRTC_SYMBOL(nvrtcCompileProgram)(program, static_cast<int>(options.size()), options.data()) !=
        NVRTC_SUCCESS)
        throw std::runtime_error(
            "NVRTC cannot compile a kernel: " +
            fetch(LOCKSTEP_NVRTC_SYMBOL(nvrtcGetProgramLogSize), LOCKSTEP_NVRTC_SYMBOL(nvrtcGetProgramLog)));
    if (known == architecture)
        return fetch(LOCKSTEP_NVRTC_SYMBOL(nvrtcGetCUBINSize), LOCKSTEP_NVRTC_SYMBOL(nvrtcGetCUBIN));
    return fetch(LOCKSTEP_NVRTC_SYMBOL(nvrtcGetPTXSize), LOCKSTEP_NVRTC_SYMBOL(nvrtcGetPTX));
}

std::string CachedKernel(const std::string& source, int architecture)
{
    int major = 0;
    int minor = 0;
    LOCKSTEP_NVRTC(nvrtcVersion, &major, &minor);
    const std::string key = fmt::format("{}.{} {} {}\n{}", major, minor, architecture, fmt::join(Options, " "), source);
    return KernelCache(KernelCache::DefaultFolder()).Get(key, [&] { return CompileKernel(source, architecture); });
}
} // namespace lockstep::cuda
