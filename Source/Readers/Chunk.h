// Parsed samples. A file is a series of chunks, which are the units of shuffling.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace lockstep
{
struct StreamFormat
{
    std::string nameInFile;
    size_t dimension = 0;
    bool isSparse = false;
};

/// One stream's samples. A dense one is just `values`; a sparse one is compressed columns.
struct StreamSamples
{
    std::vector<float> values;
    std::vector<int> indices;
    std::vector<size_t> starts{0};
};

struct Chunk
{
    size_t samples = 0;
    std::vector<StreamSamples> streams;
};
} // namespace lockstep
