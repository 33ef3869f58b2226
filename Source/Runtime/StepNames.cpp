// Names the steps of a plan for the profile.
#include "Runtime/Execution.h"

#include "Base/Profile/Profile.h"
#include "Base/Profile/Span.h"
#include "Tensor/Gpu.h"

#include <boost/core/demangle.hpp>
#include <fmt/ranges.h>

namespace lockstep
{
namespace
{
std::string SizesOf(std::span<const ir::Type> types)
{
    constexpr size_t mostShown = 3;
    std::vector<std::string> sizes;
    for (const ir::Type& type : types.first(std::min(types.size(), mostShown)))
        sizes.push_back(fmt::format("{}{}", type.HasRows() ? "*x" : "",
                                    fmt::join(type.dims.empty() ? ir::Dims{1} : type.dims, "x")));
    return fmt::format("{}{}", fmt::join(sizes, ", "), types.size() > mostShown ? ", ..." : "");
}

std::string NameOfFused(const ir::Fused& fused)
{
#define LOCKSTEP_NAME(name, operands, formula) #name,
    constexpr std::array opNames{LOCKSTEP_ELEMENT_OPS(LOCKSTEP_NAME)};
#undef LOCKSTEP_NAME
    constexpr size_t mostShown = 6;
    std::string name = fused.reductions.empty() ? "Elementwise" : "Reduce";
    for (size_t i = 0; i < std::min(fused.ops.size(), mostShown); ++i)
        name += fmt::format(" {}", opNames.at(static_cast<size_t>(fused.ops[i].op)));
    if (fused.ops.size() > mostShown)
        name += fmt::format(" and {} more", fused.ops.size() - mostShown);
    return fmt::format("{} over {}", name, SizesOf({&fused.space, 1}));
}
} // namespace

std::string NameOfStep(const ir::Instruction& instruction)
{
    if (const auto* fused = std::get_if<ir::Fused>(&instruction.operation))
        return NameOfFused(*fused);
    std::string kind = std::visit([](const auto& operation) { return boost::core::demangle(typeid(operation).name()); },
                                  instruction.operation);
    kind.erase(0, kind.rfind(':') + 1);
    const auto* packed = std::get_if<ir::PackedConvolution>(&instruction.operation);
    if (const auto* convolution = packed ? &packed->convolution : std::get_if<ir::Convolution>(&instruction.operation))
        kind +=
            std::array{" back to the image", " back to the kernel", ""}.at(static_cast<size_t>(convolution->computes));
    return fmt::format("{} {} -> {}", kind, SizesOf(instruction.inputs), SizesOf(instruction.outputs));
}

bool PrepareProfile(const compiler::Plan& plan, const DeviceDescriptor& device, std::vector<std::string>& names)
{
    const std::shared_ptr<Profile> profile = EnabledProfile();
    if (!profile)
        return false;
    while (names.size() < plan.steps.size())
        names.push_back(NameOfStep(plan.steps[names.size()].instruction));
    if (IsGpu(device))
        profile->WaitForDevice([gpu = &Gpu::Of(device)] {
            const auto lock = gpu->Lock();
            gpu->Synchronize();
        });
    return true;
}
} // namespace lockstep
