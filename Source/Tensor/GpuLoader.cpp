// Loads the GPU module on first use, so that the same build runs on a machine without CUDA.
#include "Tensor/Gpu.h"

#include "Base/Environment.h"
#include "Base/Errors.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <mutex>
#include <set>

namespace lockstep
{
namespace
{
struct Loaded
{
    GpuModule* module = nullptr;
    GpuList list;
};

Loaded Load()
{
    Dl_info self{};
    dladdr(reinterpret_cast<void*>(&Load), &self);
    const bool isChosen = IsSet("LOCKSTEP_GPU_MODULE");
    const std::filesystem::path path = TextSetting(
        "LOCKSTEP_GPU_MODULE", std::filesystem::path(self.dli_fname).replace_filename(LOCKSTEP_CUDA_MODULE));
    std::error_code ignored;
    if (!isChosen && !std::filesystem::exists(path, ignored))
        return {nullptr,
                {{},
                 fmt::format(LOCKSTEP_WITHOUT_PART " (there is no {})", path.string()),
                 std::filesystem::exists("/dev/nvidiactl", ignored)}};

    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    void* entry = library ? dlsym(library, "LockstepGpuModule") : nullptr;
    if (!entry)
        return {nullptr, {{}, fmt::format("the GPU module cannot be loaded: {}", dlerror()), true}};
    try
    {
        GpuModule* module = reinterpret_cast<GpuModule* (*)()>(entry)();
        return {module, module->List()};
    }
    catch (const std::exception& error)
    {
        return {nullptr, {{}, error.what(), true}};
    }
}

const Loaded& LoadOnce()
{
    static const Loaded loaded = Load();
    return loaded;
}
} // namespace

const GpuList& AvailableGpus()
{
    return LoadOnce().list;
}

const GpuInfo& RequireGpu(unsigned id)
{
    const GpuList& list = AvailableGpus();
    if (list.gpus.empty())
        ThrowInvalidArgument("there is no GPU {}: {}", id, list.whyNone);
    if (id >= list.gpus.size())
        ThrowInvalidArgument(
            "there is no GPU {}: this process sees {}, numbered from 0, and CUDA_VISIBLE_DEVICES is {}", id,
            list.gpus.size(), TextSetting("CUDA_VISIBLE_DEVICES", "not set"));
    return list.gpus[id];
}

namespace
{
// Returns a file descriptor that holds the GPU's lock, or -1 if the lock is taken.
int Lock(unsigned id)
{
    const std::string path = fmt::format("/tmp/lockstep-gpu-{}.lock", RequireGpu(id).busId.data());
    // The file is created in a separate call, because Linux may refuse O_CREAT on another user's file in /tmp.
    mknod(path.c_str(), S_IFREG | 0644, 0);
    const int file = open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (file < 0)
        ThrowRuntimeError("cannot lock GPU {}: {}: {}", id, path, std::strerror(errno));
    if (flock(file, LOCK_EX | LOCK_NB) == 0)
        return file;
    close(file);
    return -1;
}
} // namespace

bool TryLockGpu(unsigned id)
{
    static std::mutex mutex;
    static std::set<unsigned> held;
    const std::scoped_lock lock(mutex);
    return held.contains(id) || (Lock(id) >= 0 && held.insert(id).second);
}

bool IsGpuLocked(unsigned id)
{
    const int file = Lock(id);
    if (file >= 0)
        close(file);
    return file < 0;
}

std::unique_ptr<GpuDriver> OpenGpu(unsigned id)
{
    RequireGpu(id);
    return LoadOnce().module->Open(id);
}
} // namespace lockstep
