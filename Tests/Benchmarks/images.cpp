// image-benchmark FOLDER: images a second and peak memory, for a shuffled sweep over 2,000 and 20,000 JPEG files.
#include "../../Examples/Images/Jpeg.h"

#include <CNTKLibrary.h>

#include <sys/resource.h>

#include <chrono>
#include <filesystem>
#include <fstream>
#include <random>

using namespace CNTK;

namespace
{
constexpr unsigned Side = 256;
constexpr size_t Distinct = 500;

// The images are waves with noise, which compress about as well as photographs. The map file lists each image many
// times.
void WriteImages()
{
    std::minstd_rand random;
    std::vector<unsigned char> levels(size_t{Side} * Side * 3);
    for (size_t image = 0; image < Distinct; ++image)
    {
        for (size_t i = 0; i < levels.size(); ++i)
        {
            const size_t wave = (i / 3 % Side * (1 + i % 3) + i / 3 / Side + image) % 400;
            levels[i] = static_cast<unsigned char>(std::min(wave, 400 - wave) + random() % 32);
        }
        WriteJpeg(std::to_string(image) + ".jpg", levels.data(), Side, 3);
    }
}

rusage Usage()
{
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage;
}

double CoreSeconds()
{
    return static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
}

void Sweep(size_t images, size_t ranks)
{
    {
        std::ofstream map("images.map");
        for (size_t i = 0; i < images; ++i)
            map << i % Distinct << ".jpg\t" << i % 10 << '\n';
    }
    const auto start = std::chrono::steady_clock::now();
    const double coreStart = CoreSeconds();
    MinibatchSourceConfig config({ImageDeserializer(
        L"images.map", L"label", 10, L"image",
        {ReaderCrop(L"randomarea", {0, 0}, {0, 0}, {0.3F, 1}, {0.75F, 1}, L"uniratio"), ReaderScale(224, 224, 3)})});
    config.maxSweeps = 1;
    const MinibatchSourcePtr source = CreateCompositeMinibatchSource(config);
    while (!source->GetNextMinibatch(0, 64, ranks, 0, DeviceDescriptor::CPUDevice()).empty())
    {
    }
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    const auto count = static_cast<double>(images);
    std::printf("%6zu images, rank 0 of %zu: %6.0f images/s, %6.0f per core-second, peak %ld MiB\n", images, ranks,
                count / seconds, count / (CoreSeconds() - coreStart), Usage().ru_maxrss >> 10);
}
} // namespace

int main(int argc, char** argv)
{
    try
    {
        if (argc != 2)
            throw std::invalid_argument("usage: image-benchmark FOLDER");
        std::filesystem::create_directories(argv[1]);
        std::filesystem::current_path(argv[1]);
        WriteImages();
        std::printf("%u x %u pixels, %ju KiB a file\n", Side, Side, std::filesystem::file_size("0.jpg") >> 10);
        Sweep(2000, 1);
        Sweep(20000, 1);
        Sweep(20000, 4);
        return 0;
    }
    catch (const std::exception& error)
    {
        std::fprintf(stderr, "image-benchmark: %s\n", error.what());
        return 1;
    }
}
