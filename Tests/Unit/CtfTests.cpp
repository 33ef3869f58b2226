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
    BOOST_TEST(Throws("train.ctf:2: a sequence of several lines is not supported yet",
                      [] { Read("0 |x 1 2 |y 0:1\n0 |x 1 2 |y 0:1\n"); }));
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
        lockstep::ParseCtf(lockstep::ToUtf8(file.Path()), {{"x", 1, false}}, text.size() / 4 + 1);
    BOOST_TEST(chunks.size() == 4U);
    size_t inOrder = 0;
    for (const lockstep::Chunk& chunk : chunks)
        for (const float value : chunk.streams[0].values)
            inOrder += value == static_cast<float>(inOrder) ? 1 : 0;
    BOOST_TEST(inOrder == 300000U);
}

BOOST_AUTO_TEST_SUITE_END()
