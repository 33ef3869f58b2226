// Tests of which tables and plain texts are accepted, what they give, and the error messages for the others.
#include "Fuzz/Tables.h"
#include "Support.h"

#include <fmt/ranges.h>

using namespace support;

namespace
{
const std::vector<TableStream> ByPosition{TableNumbers(L"x", 0, 4), TableCategory(L"y", 4, 2)};
const std::vector<TableStream> ByName{TableNumbers(L"x", {L"a", L"b", L"c", L"d"}), TableCategory(L"y", L"kind", 2)};
const Numbers TwoRows{1.5, 2, -3, 400, 0, 6, 7, 8, /*labels*/ 0, 1, 1, 0};

MinibatchSourcePtr OneSweepOf(const Deserializer& deserializer, size_t maxErrors = 0, bool shuffles = false)
{
    MinibatchSourceConfig config({deserializer}, shuffles);
    config.maxSweeps = 1;
    config.maxErrors = maxErrors;
    config.traceLevel = TraceLevel::Error;
    return CreateCompositeMinibatchSource(config);
}

// Returns the values of the streams in one minibatch, one stream after the other.
Numbers ValuesOfStreams(MinibatchSource& source, const std::vector<std::wstring>& names, size_t size = 100)
{
    const auto& minibatch = source.GetNextMinibatch(size, Cpu);
    Numbers numbers;
    for (const std::wstring& name : names)
        std::ranges::copy(NumbersOf(minibatch.at(source.StreamInfo(name)).data->Data()), std::back_inserter(numbers));
    return numbers;
}

Numbers ReadTable(const std::string& text, const std::vector<TableStream>& streams = ByPosition,
                  const TableOptions& options = {}, size_t maxErrors = 0)
{
    const TemporaryFile file(text, "t.csv");
    std::vector<std::wstring> names;
    std::ranges::transform(streams, std::back_inserter(names), &TableStream::name);
    return ValuesOfStreams(*OneSweepOf(TableDeserializer(file.Path(), streams, options), maxErrors), names);
}

std::string ContentsOfFile(const std::wstring& path)
{
    std::ifstream file{std::filesystem::path(path)};
    return {std::istreambuf_iterator<char>(file), {}};
}
} // namespace

BOOST_AUTO_TEST_SUITE(TableTests)

BOOST_AUTO_TEST_CASE(TablesWithoutHeaders)
{
    for (const char* text :
         {"1.5 2 -3 4e2 1\n0 6 7 8 0\n", "  1.5\t2   -3 400 dog \r\n\r\n0 6\t\t7 8 cat",
          "1.5,2,-3,400,1.0\n0,6,7,8,0.0\n", "1.5, 2, -3, +400., dog,\nFALSE, 6, 7, 8, cat,\n",
          "1,5;2;-3;400;1\n;;;;\n0;6;7;8;0\n", "1,5 2 -3 400 1\n0 6 7 8 0\n",
          "1.5\t2\t-3\t400\tNew York\n0\t6\t7\t8\tBoston\n", "1.5|2|-3|400|1|x\n0|6|7|8|0|\n",
          "\xEF\xBB\xBF\"1.5\",\"2\",\"-3\",\"400\",\"1\"\n0,6,7,8,0\n", "# made in 2020\n1.5 2 -3 400 1\n0 6 7 8 0\n"})
        BOOST_TEST_CONTEXT(text)
        {
            BOOST_TEST(ReadTable(text) == TwoRows);
            BOOST_TEST(ReadTable(text, ByPosition, {.header = TableHeader::Absent, .skipLines = text[0] == '#'}) ==
                       TwoRows);
        }
    BOOST_TEST(ReadTable("1!5 2:-3:400 1\n0:6 7 8:0\n", ByPosition, {':', '!'}) == TwoRows);
}

BOOST_AUTO_TEST_CASE(TablesWithHeaders)
{
    for (const char* text :
         {"a,b,c,d,kind\n1.5,2,-3,400,dog\n0,6,7,8,cat\n", "a b c d kind\n1.5 2 -3 400 1\n0 6 7 8 0\n",
          "\uFEFFa;b;c;d;kind\r\n1,5;2;-3;4,00E+02;dog\r\n0;6;7;8;cat\r\n;;;;\r\n",
          "sep=;\nResults of 2020;;;;\n\na;b;c;d;kind\n1.5;2;-3;400;dog\n0;6;7;8;cat\n",
          "# a,b,c,d,kind\n1.5,2,-3,400,1.000e+00\n0,6,7,8,0.000e+00\n", "# a b c d kind\n1.5 2 -3 400 1\n0 6 7 8 0\n",
          "a,b,c,d,kind,\"a\nnote\"\n1.5,2,-3,400,\"d\"\"og\",\"one,\r\n\r\n\"\"two\"\"\"\n0,6,7,8,cat,5\" long\n",
          "a,b,c,d,kind\n1.5,2,-3,400,dog\na,b,c,d,kind\n0,6,7,8,cat\n"})
        BOOST_TEST_CONTEXT(text)
        {
            BOOST_TEST(ReadTable(text) == TwoRows);
            BOOST_TEST(ReadTable(text, ByName) == TwoRows);
        }
    BOOST_TEST(ReadTable("Kind,D,c,b,a\ndog,400,-3,2,1.5\ncat,8,7,6,0\n", ByName) == TwoRows);
    BOOST_TEST(ReadTable("0,1,2,3,4\n1.5,2,-3,400,1\n0,6,7,8,0\n", ByPosition, {.header = TableHeader::Present}) ==
               TwoRows);
    BOOST_TEST(ReadTable("x\n1,5\n2,25\n", {TableNumbers(L"x", 0, 1)}) == (Numbers{1.5, 2.25}));
    BOOST_TEST(ReadTable("x\n1,5\n2,25\n", {TableNumbers(L"x", {L"x"})}) == (Numbers{1.5, 2.25}));
}

BOOST_AUTO_TEST_CASE(RowNamesAreCountedButNeverRead)
{
    for (const char* text : {",a,b,c,d,kind\n0,1.5,2,-3,400,dog\n1,0,6,7,8,cat\n",
                             "\"a\" \"b\" \"c\" \"d\" \"kind\"\n\"1\" 1.5 2 -3 400 \"dog\"\n\"2\" 0 6 7 8 \"cat\"\n"})
        BOOST_TEST_CONTEXT(text)
        {
            BOOST_TEST(ReadTable(text, ByName) == TwoRows);
            BOOST_TEST(ReadTable(text, {TableNumbers(L"x", 1, 4), TableCategory(L"y", 5, 2)}) == TwoRows);
            BOOST_TEST(Throws("t.csv:1: column 0 has no name", [&] { ReadTable(text, {ByPosition[0]}); }));
        }
    BOOST_TEST(ReadTable(",0,1\n0,5,6\n", {TableNumbers(L"x", 1, 2)}) == (Numbers{5, 6}));
    BOOST_TEST(ReadTable(",0,1\n0,5,6\n,0,1\n0,7,8\n", {TableNumbers(L"x", 1, 2)}) == (Numbers{5, 6, 7, 8}));
}

BOOST_AUTO_TEST_CASE(FaultsNameTheLineAndTheCause)
{
    const std::string top = "a,b,c,d,kind\n1,2,3,4,cat\n1,2,3,4,dog\n";
    for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
             {top + "1,,3,4,cat", "t.csv:4: column 1 ('b') has '', a missing value"},
             {top + "1,2,NA,4,cat", "t.csv:4: column 2 ('c') has 'NA', a missing value"},
             {top + "1,2,3,4 5,cat", "t.csv:4: column 3 ('d') has '4 5', which is not a number"},
             {top + "1,2,3,1e39,cat", "too large for a float"},
             {top + "1,2,3,4,5,cat", "t.csv:4: the row has 6 cells separated by ',', expected 5"},
             {top + "1,2,3", "t.csv:4: the row has 3 cells"},
             {top + "1,2,3,\"1,234\",cat", "'1,234', which is not a number with the decimal point '.'"},
             {top + "1,2,3,4,\"cat\n", "t.csv:4: the quotation mark before 'cat' is never closed"},
             {top + "1,2,3,4,Cat", "t.csv:4: column 4 ('kind') has the label 'Cat', which is not among the 2 labels"},
             {"1,2,3,4,cat\n", "column 4 has only 1 of the 2 labels ('cat')"},
             {"1,2,3,4,1\n1,2,3,4,2\n", "t.csv:2: column 4 has the label '2', expected 0 to 1"},
             {"1,2,x,4,1\n1,2,3,4,0\n", "t.csv:1: column 2 has 'x', which is not a number; if this line is a header"},
             {"1 2 3\n1 2 3 4 0\n1 2 3 4 0\n", "t.csv:1: the row has 3 cells separated by blanks, expected 5"},
             {"1,2,3\n4,5,6\n", "column 3 is to be read, counting from 0, but the table has only 3 columns"},
             {"1,234\t2\t3\t4\t0\n", "',' may be a decimal point or a thousands separator"},
             {"1.234;2;3;4;0\n", "'.' may be a decimal point or a thousands separator"},
             {"1,2,3,4,cat\n1,2,(3),4,dog\n", "t.csv:2: column 2 has '(3)', which is not a number"},
             {"a,b,c,d,kind\n", "the table has no rows after its header"},
             {"1,2,3,4,0\r1,2,3,4,1\r", "t.csv:1: the line has a carriage return inside it"},
             {std::string("\xFF\xFE"
                          "1\0,\0",
                          6),
              "UTF-16"},
             {"\n\n", "the file has no samples"}})
        BOOST_TEST(Throws(message, [&text = text] { ReadTable(text); }));
    BOOST_TEST(Throws("t.csv:1: the header has no column 'd'", [] { ReadTable("a,b,c,e,kind\n1,2,3,4,0", ByName); }));
    BOOST_TEST(Throws("more than one column 'a'", [] { ReadTable("a,b,c,d,kind,a\n1,2,3,4,0,5", ByName); }));
    BOOST_TEST(ReadTable("1,?,3,4,1\n1.5,2,-3,400,1\n1,2\n0,6,7,8,0\n", ByPosition, {}, 2) == TwoRows);
}

BOOST_AUTO_TEST_CASE(HeadersThatAreHardToTell)
{
    for (const char* header : {"0,1,2,3,target\n", "2020,2021,2022,2023,grew\n"})
        BOOST_TEST(ReadTable(std::string(header) + "1.5,2,-3,400,1\n0,6,7,8,0\n") == TwoRows);
    const std::string unquoted = "a\tb\tc\td\tkind\n1\t1.5\t2\t-3\t400\t1\n2\t0\t6\t7\t8\t0\n";
    BOOST_TEST(ReadTable(unquoted, {TableNumbers(L"x", 1, 4), TableCategory(L"y", 5, 2)}) == TwoRows);
    BOOST_TEST(Throws("t.csv:1: column 0 has no name", [&] { ReadTable(unquoted, {ByPosition[0]}); }));
}

BOOST_AUTO_TEST_CASE(AMissingOrMisspeltLabelTakesNoClass)
{
    for (const char* rest : {"1.5,2,-3,400,dog\n0,6,7,8,cat\n", "1.5,2,-3,400,1\n0,6,7,8,0\n"})
    {
        const std::string text = std::string("a,b,c,d,kind\n1,2,3,4,NA\n") + rest;
        BOOST_TEST(ReadTable(text, ByName, {}, 5) == TwoRows);
        BOOST_TEST(Throws("t.csv:2: column 4 ('kind') has 'NA', a missing label", [&] { ReadTable(text); }));
    }
    BOOST_TEST(ReadTable("1.5,2,-3,400,Some\n0,6,7,8,None\n") == TwoRows);
    BOOST_TEST(Throws("column 4 has more than 2 different labels ('cat', 'cta', 'dog')",
                      [] { ReadTable("1,2,3,4,cat\n1,2,3,4,cta\n1,2,3,4,dog\n", ByPosition, {}, 5); }));
}

BOOST_AUTO_TEST_CASE(MappingFiles)
{
    const TemporaryFile map("\xEF\xBB\xBF"
                            "7\r\n\r\n-1 \r\nNew York",
                            "map.txt");
    const std::string text = "-1.0,1\nNew York,2\n7,3\n";
    BOOST_TEST(ReadTable(text, {TableCategory(L"y", 0, 0, map.Path())}) == (Numbers{0, 1, 0, 0, 0, 1, 1, 0, 0}));
    BOOST_TEST(Throws("which is not among those in", [&] { ReadTable("8", {TableCategory(L"y", 0, 0, map.Path())}); }));

    const std::vector streams{TableCategory(L"y", 0, 3, map.Path() + L".new")};
    BOOST_TEST(Throws("there is no such label mapping file", [&] { ReadTable(text, streams); }));
    BOOST_TEST(ReadTable("b 1\na 2\nb 3\n", streams, {.allowMapCreation = true}) ==
               (Numbers{1, 0, 0, 0, 1, 0, 1, 0, 0}));
    BOOST_TEST(ContentsOfFile(streams[0].labelMappingFile) == "b\na\n");
}

// The file is large enough for its index to be cached, and its rows are long enough for the fast path's blocks.
BOOST_AUTO_TEST_CASE(ATableGivesTheMinibatchesOfTheSameCtfFile)
{
    constexpr size_t width = 70;
    std::string table, ctf;
    for (size_t row = 0; table.size() < 1'100'000; ++row)
    {
        const Numbers numbers = RandomNumbers(width, row);
        table += fmt::format("{},{:.6f}\n{}", row % 3, fmt::join(numbers, ","), row % 50 == 0 ? "\n" : "");
        ctf += fmt::format("|y {}:1 |x {:.6f}\n", row % 3, fmt::join(numbers, " "));
    }
    const TemporaryFile tableFile(table), ctfFile(ctf);
    const Deserializer deserializer =
        TableDeserializer(tableFile.Path(), {TableNumbers(L"x", 1, width), TableCategory(L"y", 0, 3)});
    const auto expected = OneSweepOf(CTFDeserializer(ctfFile.Path(), {{L"x", width}, {L"y", 3, true}}), 0, true);
    const auto first = OneSweepOf(deserializer, 0, true);
    BOOST_TEST(ValuesOfStreams(*first, {L"x", L"y"}) == ValuesOfStreams(*expected, {L"x", L"y"}));
    const auto second = OneSweepOf(deserializer, 0, true);
    second->RestoreFromCheckpoint(first->GetCheckpointState());
    BOOST_TEST(second->SweepSize() == expected->SweepSize());
    BOOST_TEST(ValuesOfStreams(*second, {L"x", L"y"}) == ValuesOfStreams(*expected, {L"x", L"y"}));
}

BOOST_AUTO_TEST_CASE(SentencesAndTheirVocabulary)
{
    const TemporaryFile text("</s> b a b c </s>\r\n\r\nb a\n</s> b d </s>", "text.txt");
    SentenceOptions options;
    options.wordClassFile = text.Path() + L".vocabulary";
    VocabularyOptions vocabulary;
    vocabulary.size = 4;
    vocabulary.classes = 2;
    vocabulary.classToIndexFile = text.Path() + L".classes";
    BOOST_TEST(WriteVocabulary(text.Path(), options.wordClassFile, vocabulary) == 4U);
    BOOST_TEST(ContentsOfFile(options.wordClassFile) ==
               "     0\t     4\tb\t0\n     1\t     3\t</s>\t1\n     2\t     2\ta\t1\n     3\t     2\t<unk>\t1\n");
    BOOST_TEST(ContentsOfFile(vocabulary.classToIndexFile) == "0\n1\n");

    options.nextWord = NextWordFormat::Classes;
    const auto source = OneSweepOf(SentenceDeserializer(text.Path(), options));
    BOOST_TEST(source->SweepSize() == 8U);
    source->SkipSequences(1);
    BOOST_TEST(ValuesOfStreams(*source, {L"features", L"labels"}) ==
               (Numbers{0, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0, 1, /*labels*/ 0, 0, 0, 1, 3, 1, 1, 4, 1, 1, 1, 4}));

    options.unknownWord = L"?";
    BOOST_TEST(Throws("text.txt:1: neither 'c' nor the unknown word '?' is in",
                      [&] { OneSweepOf(SentenceDeserializer(text.Path(), options)); }));
    const TemporaryFile unordered("0 1 a 1\n1 1 b 0\n", "classes.txt");
    options.wordClassFile = unordered.Path();
    BOOST_TEST(Throws("classes.txt:2: the class 0 comes after the class 1",
                      [&] { OneSweepOf(SentenceDeserializer(text.Path(), options)); }));
}

BOOST_AUTO_TEST_CASE(TaggedSentences)
{
    const TemporaryFile words("a\nb\n<unk>\n"), tags("O\nX\n"), map("a b\n");
    TaggedSentenceOptions options;
    options.wordFile = words.Path();
    options.tagFile = tags.Path();
    options.context = {0, 1};
    const auto read = [&](const std::string& contents) {
        const TemporaryFile text(contents, "tags.txt");
        return ValuesOfStreams(*OneSweepOf(TaggedSentenceDeserializer(text.Path(), options)), {L"features", L"labels"},
                               2);
    };
    BOOST_TEST(read("\na O\r\nb z X\r\n\r\na O") == (Numbers{1, 0, 0, 0, 1, 1, 0, 1, 1, 0, 1, 1, 1, 0, 0, 1}));
    BOOST_TEST(Throws("tags.txt:4: neither 'Y' nor the unknown word", [&] { read("a O\n\na O\nb Y\n"); }));
    options.wordMapFile = map.Path();
    options.endTag = L"X";
    BOOST_TEST(read("a O\nb X\na O\n") == (Numbers{0, 1, 0, 0, 0, 1, 0, 0, 1, 0, 0, 1, 1, 0, 0, 1}));
}

BOOST_AUTO_TEST_CASE(DamagedFilesAreRefusedOrReadWhole)
{
    const TraceLevel level = GetTraceLevel();
    SetTraceLevel(TraceLevel::Error);
    std::mt19937 random(1);
    size_t accepted = 0;
    for (const char* name : {"comma.csv", "semicolon.csv", "blanks.txt", "words.txt", "classes.txt"})
        for (size_t trial = 0; trial < 60; ++trial)
        {
            std::string bytes = ContentsOfFile(lockstep::ToWide(std::string(LOCKSTEP_TESTS "/Fuzz/Table/") + name));
            constexpr std::string_view marks = "\"\n\r\t ,;.#0e";
            bytes.replace(random() % bytes.size(), random() % 3, 1, marks[random() % marks.size()]);
            accepted += fuzz::CheckTable(bytes) ? 1 : 0;
            fuzz::CheckWords(bytes);
        }
    SetTraceLevel(level);
    BOOST_TEST(accepted > 20U);
}

BOOST_AUTO_TEST_SUITE_END()
