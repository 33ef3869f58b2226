// require-gpu [COMMAND...]: lists the GPUs and runs the command, or exits with CTest's status for "skipped".
#include <CNTKLibrary.h>

#include <unistd.h>

#include <cstdio>

int main(int argc, char** argv)
{
    using CNTK::DeviceDescriptor;
    try
    {
        DeviceDescriptor::GPUDevice(0);
        for (const DeviceDescriptor& device : DeviceDescriptor::AllDevices())
            std::printf("%ls\n", device.AsString().c_str());
    }
    catch (const std::exception& error)
    {
        std::printf("skipped: %s\n", error.what());
        return 77;
    }
    std::fflush(stdout);
    if (argc > 1)
    {
        execvp(argv[1], argv + 1);
        std::perror(argv[1]);
    }
    return argc > 1 ? 1 : 0;
}
