// Tests of CBF files, and of reproducible random damage to CBF and CTF files.
#include "Fuzz/DataFiles.h"
#include "Support.h"

using namespace support;

namespace
{
std::string DataFileBytes(const std::string& name)
{
    std::ifstream file(LOCKSTEP_TESTS "/Conformance/readers/data/" + name, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
}

template <typename... Parts>
std::string Packed(Parts... parts)
{
    return (std::string(reinterpret_cast<const char*>(&parts), sizeof parts) + ...);
}

// Returns a CBF file with one stream "x" of dimension 3, in a single chunk that starts at byte 12.
std::string Cbf(bool isSparse, bool hasDoubles, const std::vector<std::string>& records)
{
    const auto count = static_cast<uint32_t>(records.size());
    std::string bytes = "nib_ktnc" + Packed(1);
    for (const std::string& record : records)
        bytes += record.substr(0, 4);
    for (const std::string& record : records)
        bytes += record;
    return bytes + "nib_ktnc" + Packed(1, 1, isSparse, 1, 'x', hasDoubles, 3, 12L, count, count, bytes.size());
}

Numbers ReadCbf(const std::string& bytes, const std::vector<StreamConfiguration>& streams = {}, size_t maxErrors = 0)
{
    const TemporaryFile file(bytes, "train.cbf");
    MinibatchSourceConfig config({CBFDeserializer(file.Path(), streams)}, false);
    config.maxSweeps = 1;
    config.maxErrors = maxErrors;
    return NumbersOf(CreateCompositeMinibatchSource(config)->GetNextMinibatch(100, Cpu).begin()->second.data->Data());
}

struct Quiet
{
    Quiet() { SetTraceLevel(TraceLevel::Error); }
    ~Quiet() { SetTraceLevel(TraceLevel::Warning); }
};
} // namespace

BOOST_AUTO_TEST_SUITE(CbfTests)

BOOST_AUTO_TEST_CASE(DoublesAreRoundedToFloats)
{
    BOOST_TEST((ReadCbf(Cbf(false, true, {Packed(1, 0.1, -2.0, 1e300)})) == Numbers{0.1F, -2, HUGE_VAL}));
    BOOST_TEST((ReadCbf(Cbf(true, true, {Packed(2, 2, 5.0, 6.0, 2, 0, 0, 2)})) == Numbers{0, 0, 0, 6, 0, 5}));
}

BOOST_AUTO_TEST_CASE(AFaultySequenceIsNamedOrLeftOut)
{
    const std::string sound = Packed(1, 1, 5.0F, 1, 1);
    for (const auto& [record, cause] : {std::pair(Packed(1, 1, 5.0F, 3, 1), "has the index 3, expected 0 to 2"),
                                        std::pair(Packed(1, 1, 5.0F, -1, 1), "has the index -1"),
                                        std::pair(Packed(2, 1, 5.0F, 1, 2, -1), "has 1 values, but its samples add up"),
                                        std::pair(Packed(0, 0), "has no samples")})
    {
        const std::string bytes = Cbf(true, false, {sound, record, sound});
        BOOST_TEST(
            Throws(std::string("train.cbf: sequence 1, at byte 44: stream 'x' ") + cause, [&] { ReadCbf(bytes); }));
        BOOST_TEST((ReadCbf(bytes, {}, 1) == Numbers{0, 5, 0, 0, 5, 0}));
    }
}

BOOST_AUTO_TEST_CASE(NoSizeOrOffsetIsTrusted)
{
    const std::vector<std::tuple<size_t, uint32_t, std::string>> damage{
        {0, 0, "this is not a CBF file"},
        {8, 2, "has version 2 of CBF"},
        {16, 0xFFFFFFFF, "at byte 16: stream 'x' has a sequence of 4294967295 samples"},
        {40, 0xFFFFFFFF, "the table of 4294967295 chunks has 16 bytes"},
        {44, 0xFFFFFFFF, "it has 4294967295 streams"},
        {49, 0xFFFFFFFF, "a stream's name has 4294967295 bytes"},
        {53, 0x000300E9, "is not UTF-8 text"},
        {55, 0, "stream 'x' has the dimension 0"},
        {55, 2, "a chunk has 4 bytes after its 1 sequences"},
        {59, 33, "chunk 0 begins at byte 33, expected 12 to 32"},
        {67, 0xFFFFFFFF, "cannot hold 4294967295 sequences"},
        {79, 0xFFFFFFFF, "its end does not point to a header"}};
    for (const auto& [offset, number, message] : damage)
    {
        const std::string bytes = Cbf(false, false, {Packed(1, 1.0F, 2.0F, 3.0F)}).replace(offset, 4, Packed(number));
        BOOST_TEST(Throws<std::runtime_error>(message, [&] { ReadCbf(bytes); }));
    }
    BOOST_TEST(Throws("the file has no samples", [] { ReadCbf(Cbf(false, false, {})); }));
}

BOOST_AUTO_TEST_CASE(NamesMustFitTheFile)
{
    const std::string pairs = DataFileBytes("pairs.cbf");
    BOOST_TEST(Throws("stream 'x' is missing: the file has 'source', 'target'", [&] { ReadCbf(pairs, {{L"x", 1}}); }));
    BOOST_TEST(Throws("would be called 'target'", [&] { ReadCbf(pairs, {{L"target", 1, false, L"source"}}); }));
}

BOOST_AUTO_TEST_CASE(ConvertingSortsSparseIndices)
{
    const TemporaryFile text("|x 2:5 0:6\n");
    ConvertCTFToCBF(text.Path(), text.Path() + L".cbf", {{L"x", 3, true}});
    std::ifstream file(std::filesystem::path(text.Path() + L".cbf"), std::ios::binary);
    BOOST_TEST(std::string(std::istreambuf_iterator<char>(file), {}) ==
               Cbf(true, false, {Packed(1, 2, 6.0F, 5.0F, 0, 2, 2)}));
}

BOOST_AUTO_TEST_CASE(AnOversizedChunkIsReadInPieces)
{
    constexpr uint32_t steps = 1 << 20;
    const std::string record = Packed(steps) + std::string(sizeof(float) * 3 * steps, '\0');
    const TemporaryFile file(Cbf(false, false, std::vector(7, record)), "train.cbf");
    for (const char* index : {"built", "cached"})
    {
        const auto opened = lockstep::OpenCbf(CBFDeserializer(file.Path()), {0, false});
        BOOST_REQUIRE_MESSAGE(opened->chunks.size() == 3, index);
        BOOST_TEST(opened->chunks[2].leastKey == 6);
        BOOST_TEST(opened->Load(1)->lengths == std::vector(3, steps));
    }
}

BOOST_FIXTURE_TEST_CASE(DamagedFilesAreRefusedOrReadSoundly, Quiet)
{
    std::mt19937 random(1);
    const std::string_view letters("|#:. \t\r\n-+e019twx\0\xFF", 19);
    for (const std::string name : {"pairs.cbf", "sentences.cbf", "pairs.ctf", "sentences.ctf"})
    {
        const bool isText = name.ends_with(".ctf");
        const auto check = isText ? fuzz::CheckCtf : fuzz::CheckCbf;
        const std::string sound = DataFileBytes(name);
        BOOST_TEST(check(sound));
        size_t accepted = 0;
        constexpr size_t rounds = 500;
        for (size_t round = 0; round < rounds; ++round)
        {
            std::string bytes = sound;
            for (size_t edit = 0; edit <= round % 3; ++edit)
                bytes[random() % bytes.size()] =
                    isText ? letters[random() % letters.size()] : static_cast<char>(random());
            const size_t cut = random() % bytes.size();
            accepted += check(bytes.erase(cut, round % 5 == 0 ? random() % 20 : 0)) ? 1 : 0;
        }
        BOOST_TEST((accepted > 10 && accepted < rounds - 100), name << ": " << accepted);
    }
}

BOOST_AUTO_TEST_SUITE_END()
