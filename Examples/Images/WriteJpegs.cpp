// Writes Debian's dataset-fashion-mnist as JPEG files, with train.map and test.map: all of it, or COUNT images of each.
//
//     write-jpegs FOLDER [COUNT]
#include "Jpeg.h"

#include <zlib.h>

#include <filesystem>
#include <fstream>
#include <vector>

namespace
{
constexpr unsigned Side = 28;
constexpr size_t Pixels = size_t{Side} * Side;

std::vector<unsigned char> ReadIdx(const std::string& name, long headerBytes, size_t bytes)
{
    const std::string path = "/usr/share/datasets/fashion-mnist/" + name;
    const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
    std::vector<unsigned char> data(bytes);
    if (!file || gzseek(file.get(), headerBytes, SEEK_SET) < 0 || gzfread(data.data(), 1, bytes, file.get()) != bytes)
        throw std::runtime_error("cannot read " + path + ": install Debian's dataset-fashion-mnist");
    return data;
}

// The map file is written last, so that an interrupted run does not leave one that names missing images.
void WriteSet(const std::string& source, const std::string& name, size_t count)
{
    std::vector<unsigned char> pixels = ReadIdx(source + "-images-idx3-ubyte.gz", 16, count * Pixels);
    const std::vector<unsigned char> labels = ReadIdx(source + "-labels-idx1-ubyte.gz", 8, count);
    std::filesystem::create_directories(name);
    std::ofstream map(name + ".partial");
    for (size_t i = 0; i < count; ++i)
    {
        const std::string path = name + "/" + std::to_string(i) + ".jpg";
        WriteJpeg(path, &pixels[i * Pixels], Side, 1);
        map << ".../" << path << '\t' << int{labels[i]} << '\n';
    }
    if (!map.flush())
        throw std::runtime_error("cannot write " + name + ".map");
    std::filesystem::rename(name + ".partial", name + ".map");
}
} // namespace

int main(int argc, char** argv)
{
    try
    {
        const size_t count = argc == 3 ? std::strtoul(argv[2], nullptr, 10) : SIZE_MAX;
        if (argc < 2 || argc > 3 || count == 0)
            throw std::invalid_argument("usage: write-jpegs FOLDER [COUNT]");
        std::filesystem::create_directories(argv[1]);
        std::filesystem::current_path(argv[1]);
        WriteSet("train", "train", std::min<size_t>(count, 60000));
        WriteSet("t10k", "test", std::min<size_t>(count, 10000));
        return 0;
    }
    catch (const std::exception& error)
    {
        std::fprintf(stderr, "write-jpegs: %s\n", error.what());
        return 1;
    }
}
