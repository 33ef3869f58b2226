// What a CTF file may look like, and what is said when it does not.
#include "Base/Text.h"
#include "Readers/CtfParser.h"
#include "Support.h"

using namespace support;

namespace
{
const std::vector<StreamConfiguration> Streams{{L"x", 2}, {L"labels", 3, true, L"y"}};

// All of x, and then all of the labels.
Numbers Read(const std::string& text, const std::string& name = "train.ctf")
{
    const TemporaryFile file(text, name);
    const MinibatchSourcePtr source =
        TextFormatMinibatchSource(file.Path(), Streams, MinibatchSource::FullDataSweep, false);
    const auto& minibatch = source->GetNextMinibatch(100, Cpu);
    Numbers numbers = NumbersOf(minibatch.at(source->StreamInfo(L"x")).data->Data());
    std::ranges::copy(NumbersOf(minibatch.at(source->StreamInfo(L"labels")).data->Data()), std::back_inserter(numbers));
    return numbers;
}
} // namespace

BOOST_AUTO_TEST_SUITE(CtfTests)

BOOST_AUTO_TEST_CASE(FilesAsPeopleSaveThemReadLikeTheCleanOne)
{
    const Numbers expected{1, 0.5, -3, 0, 0, 0, 1, 2, 0, 0};
    for (const char* text : {
             "|x 1 0.5 |y 2:1\n|x -3 0 |y 0:2\n",
             "\xEF\xBB\xBF|x 1 0.5 |y 2:1\r\n|x -3 0 |y 0:2",
             "|# a title\n\n|x 1 0.5 |y 2:1 \n \t\n|x -3 0 |# a remark |y 0:2\n\n",
             "\t|y\t2:1\t|x\t+1.  .5\n|x -30E-1 0|other 9 9|y 0:+2e+000\n",
             "7 |x 1 0.5 |y 2:1\n3|x -3 0 |y 0:2\n",
             "|x 1 0.5 |y 2:1\n|x -3 |y 0:2\n",
         })
        BOOST_TEST((Read(text) == expected), text);
    BOOST_TEST((Read("|x 1 0.5 |y 2:1\n|x -3 0 |y 0:2\n", "données d'été.ctf") == expected));
}

BOOST_AUTO_TEST_CASE(AFaultIsReportedWithItsLine)
{
    const std::vector<std::pair<std::string, std::string>> faults{
        {"|x 1 2 3 |y 0:1", "stream 'x' has 3 values, expected 2"},
        {"|x 1 two |y 0:1", "stream 'x' has 'two', which is not a number"},
        {"|x 1 nan |y 0:1", "stream 'x' has 'nan', which is not a number"},
        {"|x 1 -inf |y 0:1", "stream 'x' has '-inf', which is not a number"},
        {"|x 1 2e |y 0:1", "stream 'x' has '2e', which is not a number"},
        {"|x 1 +-2 |y 0:1", "stream 'x' has '+-2', which is not a number"},
        {"|x 1 0,5 |y 0:1", "stream 'x' has '0,5', which is not a number: separate values with spaces"},
        {"|x 0:1 |y 0:1", "stream 'x' has '0:1', which is not a number: declare the stream as sparse"},
        {"|x 1 2 |y 3:1", "stream 'y' has the index 3, expected 0 to 2"},
        {"|x 1 2 |y -1:1", "stream 'y' is sparse and expects index:value, but has '-1:1'"},
        {"|x 1 2 |y 1:", "stream 'y' has '', which is not a number"},
        {"|x 1 2 |y 0 1 0", "stream 'y' is sparse and expects index:value"},
        {"|x 1 2", "stream 'y' is missing"},
        {"|x 1 2 |x 1 2", "stream 'x' appears twice"},
        {"| x 1 2 |y 0:1", "a stream name must follow '|' directly"},
        {"1,2,0,1", "expected '|' and a stream name"},
        {std::string("|\0x\0", 4), "the line has a NUL byte"},
        {"|x 1 2 |y 0:1\r|x 1 2 |y 0:1", "the line has a carriage return"},
    };
    for (const auto& fault : faults)
        BOOST_TEST(Throws<std::runtime_error>("train.ctf:3: " + fault.second,
                                              [&] { Read("|x 1 2 |y 0:1\n\n" + fault.first + "\n"); }));
}

BOOST_AUTO_TEST_CASE(AFaultySequenceIsReportedWithItsFirstLine)
{
    for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
             {"7 |x 1 2\n7 |x 3 4\n8 |y 0:1",
              "train.ctf:2: stream 'y' is missing: expected '|y' on a line of sequence 7"},
             {"7 |x 1 2\n7 |y 0:1", "train.ctf:2: sequence 7 has 2 lines, but its longest stream only 1"},
             {"0 |other 1", "train.ctf:2: stream 'y' is missing: expected '|y' in '0 |other 1'"},
         })
        BOOST_TEST(Throws<std::runtime_error>(message, [&] { Read("0 |x 1 2 |y 0:1\n" + text); }));
}

BOOST_AUTO_TEST_CASE(ASequenceWithoutTheStreamThatDefinesTheSizeIsLeftOut)
{
    const TemporaryFile file("1 |x 1 |y 0:1 |n 1\n2 |x 2 |y 1:2\n2 |x 3\n3 |x 4\n3 |y 1:5 |n 2\n");
    const lockstep::Corpus corpus =
        lockstep::ParseCtf(lockstep::ToUtf8(file.Path()), {{"x", 1}, {"y", 2, true}, {"n", 1, false, true}}, 100);
    const lockstep::Chunk& chunk = corpus.chunks.at(0);
    BOOST_TEST((chunk.ids == std::vector<uint64_t>{1, 3}));
    BOOST_TEST((chunk.streams[0].values == std::vector<float>{1, 4}));
    BOOST_TEST((chunk.streams[1].values == std::vector<float>{1, 5}));
    BOOST_TEST((chunk.streams[1].starts == std::vector<size_t>{0, 1, 2}));
}

BOOST_AUTO_TEST_CASE(AChunkNeverSplitsASequence)
{
    const TemporaryFile file("1 |x 1\n1 |x 2\n\n1 |x 3\n2 |x 4\n3 |x 5\n|x 6\n4 |x 7\n");
    std::vector<std::vector<float>> values;
    for (const lockstep::Chunk& chunk : lockstep::ParseCtf(lockstep::ToUtf8(file.Path()), {{"x", 1}}, 10).chunks)
        values.push_back(chunk.streams[0].values);
    BOOST_TEST((values == std::vector<std::vector<float>>{{1, 2, 3}, {4, 5, 6}, {7}}));
}

BOOST_AUTO_TEST_CASE(AFileThatCannotBeUsedIsNamed)
{
    BOOST_TEST(Throws("train.ctf: the file has no samples", [] { Read("|# only this\n"); }));
    BOOST_TEST(Throws("/absent/train.ctf: cannot open the file: No such file",
                      [] { CNTKTextFormatReader(L"/absent/train.ctf", Streams); }));
    BOOST_TEST(Throws("/: cannot read the file: Is a directory", [] { CNTKTextFormatReader(L"/", Streams); }));
    BOOST_TEST(
        Throws("/dev/zero:1: the line is longer than the limit", [] { CNTKTextFormatReader(L"/dev/zero", Streams); }));
}

BOOST_AUTO_TEST_CASE(NumbersBeyondAFloatBecomeInfinityOrZero)
{
    BOOST_TEST((Read("|x -1e60 1e-60 |y\n") == Numbers{-HUGE_VAL, 0, 0, 0, 0}));
}

BOOST_AUTO_TEST_CASE(ChunksEndAtLinesAndLinesSpanBlocks)
{
    std::string text;
    for (int line = 0; line < 300000; ++line)
        text += "|x " + std::to_string(line) + "\n";
    const TemporaryFile file(text);
    const std::vector<lockstep::Chunk> chunks =
        lockstep::ParseCtf(lockstep::ToUtf8(file.Path()), {{"x", 1, false}}, text.size() / 4 + 1).chunks;
    BOOST_TEST(chunks.size() == 4U);
    size_t inOrder = 0;
    for (const lockstep::Chunk& chunk : chunks)
        for (const float value : chunk.streams[0].values)
            inOrder += value == static_cast<float>(inOrder) ? 1 : 0;
    BOOST_TEST(inOrder == 300000U);
}

BOOST_AUTO_TEST_SUITE_END()
