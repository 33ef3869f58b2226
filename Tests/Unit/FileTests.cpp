// Dictionaries and models as bytes: round trips, old versions, and files that are damaged or hostile.
#include "Ops/Rules.h"
#include "Serialization/DictionaryFormat.h"
#include "Serialization/OperatorNumbers.h"
#include "Support.h"
#include "UserFunction.h"

#include <sys/resource.h>

#include <csignal>

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const unsigned char* data, size_t size);

using namespace support;
using namespace std::string_literals;
using List = std::vector<DictionaryValue>;

namespace
{
std::string Serialized(const Dictionary& dictionary, size_t largeFrom = INT_MAX)
{
    std::ostringstream stream;
    lockstep::WriteStored(stream, dictionary, largeFrom);
    return stream.str();
}

Dictionary Parsed(const std::string& bytes)
{
    std::istringstream stream(bytes);
    Dictionary dictionary;
    stream >> dictionary;
    return dictionary;
}

std::string Contents(const std::filesystem::path& path)
{
    std::ifstream file(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
}

FunctionPtr Loaded(const std::string& bytes)
{
    return Function::Load(bytes.data(), bytes.size(), Cpu);
}

DictionaryValue RandomValue(std::mt19937_64& random, int depth)
{
    const NDShape shape(random() % 3, 1 + random() % 3);
    switch (random() % (depth == 0 ? 10 : 14))
    {
    case 0: return {};
    case 1: return random() % 2 == 0;
    case 2: return static_cast<int>(random());
    case 3: return size_t{random()};
    case 4: return static_cast<float>(RandomNumbers(1, random())[0]);
    case 5: return std::ldexp(RandomNumbers(1, random())[0], static_cast<int>(random() % 2000) - 1000);
    case 6: return std::wstring(random() % 3, L"a\0\u00e9\U0001f600"[random() % 4]);
    case 7: return shape.AppendShape({NDShape::FreeDimension - random() % 2});
    case 8: return random() % 2 == 0 ? Axis(static_cast<int>(random() % 7) - 3) : Axis(L"t", random() % 2 == 0);
    case 9:
        return *ViewOf(random() % 2 == 0 ? DataType::Float : DataType::Double, shape,
                       RandomNumbers(shape.TotalSize(), random()));
    default: break;
    }
    Dictionary dictionary;
    List list;
    for (size_t count = random() % 5; count-- > 0;)
        dictionary[std::wstring(count, L'k')] = list.emplace_back(RandomValue(random, depth - 1));
    return random() % 2 == 0 ? DictionaryValue(list) : DictionaryValue(dictionary);
}

// Builds a random graph of values that all have one shape. Some are in nested blocks, which share weights with the
// rest.
FunctionPtr RandomGraph(std::mt19937_64& random, const Variable& x, const Parameter& shared, int depth)
{
    std::vector<Variable> values{x};
    for (size_t count = 1 + random() % 6; count-- > 0;)
    {
        const Variable a = values.back();
        const Variable b = values[random() % values.size()];
        const Variable inner = PlaceholderVariable();
        switch (random() % (depth == 0 ? 5 : 7))
        {
        case 0: values.emplace_back(Tanh(a, std::to_wstring(count))); break;
        case 1: values.emplace_back(a - b); break;
        case 2: values.emplace_back(Times(shared, a)); break;
        case 3: values.emplace_back(a + Constant(ViewOf(DataType::Double, {3}, RandomNumbers(3, random())))); break;
        case 4: values.emplace_back(ElementTimes(Dropout(a, 0.5), Softmax(b))); break;
        default:
            values.emplace_back(AsBlock(RandomGraph(random, inner, shared, depth - 1),
                                        {{inner, a}, {PlaceholderVariable(), b}}, L"Part"));
        }
    }
    return values.back();
}

// Runs the model in training mode, so that the result also depends on the seeds of its random operators.
Numbers Result(const FunctionPtr& model)
{
    Feed outputs{{model, nullptr}};
    const Variable x = model->Arguments().at(0);
    model->Forward({{x, BatchOf(x, RandomNumbers(6, 1))}}, outputs, Cpu, {model});
    return NumbersOf(outputs[model]->Data());
}

FunctionPtr Small()
{
    const Parameter w(ViewOf(DataType::Double, {3, 3}, RandomNumbers(9, 5)), L"w");
    return Tanh(Times(w, InputVariable({3}, DataType::Double, L"x")));
}

// An operator that CNTK has no number for.
const lockstep::Definition scaled({.name = L"TestScale",
                                   .operands = {1},
                                   .outputShape = lockstep::OperandShape,
                                   .lower = [](const lockstep::Lowered& use) {
                                       return use.inputs[0] * Literal(use, use.Attribute<double>(L"factor"));
                                   }});

Dictionary& Entry(Dictionary& model, const wchar_t* list, size_t index)
{
    return model[list].Value<List>().at(index).Value<Dictionary>();
}

void ForEachValue(DictionaryValue& value, const std::function<void(DictionaryValue&)>& visit)
{
    if (value.ValueType() == DictionaryValue::Type::Vector)
        for (DictionaryValue& item : value.Value<List>())
            ForEachValue(item, visit);
    else if (value.ValueType() == DictionaryValue::Type::Dictionary)
        for (auto& [key, item] : value.Value<Dictionary>())
            ForEachValue(item, visit);
    else
        visit(value);
}
} // namespace

BOOST_AUTO_TEST_SUITE(FileTests)

BOOST_AUTO_TEST_CASE(RandomDictionariesComeBackInBothLayouts)
{
    std::mt19937_64 random(1);
    for (int round = 0; round < 500; ++round)
    {
        Dictionary dictionary;
        dictionary.Add(L"", RandomValue(random, 4), L"other", RandomValue(random, 4));
        for (const size_t largeFrom : {size_t{0}, size_t{INT_MAX}})
        {
            const Dictionary back = Parsed(Serialized(dictionary, largeFrom));
            BOOST_TEST((back == dictionary), "round " << round);
            BOOST_TEST((Serialized(back) == Serialized(dictionary)));
        }
    }
}

BOOST_AUTO_TEST_CASE(RandomGraphsComeBackAndComputeTheSame)
{
    std::mt19937_64 random(2);
    for (int round = 0; round < 60; ++round)
    {
        const Variable x = InputVariable({3}, DataType::Double);
        const FunctionPtr model = RandomGraph(random, x, Small()->Parameters()[0], 3);
        const FunctionPtr back = Loaded(Serialized(model->Serialize()));
        BOOST_TEST(Result(back) == Result(model), "round " << round);
        BOOST_TEST(back->Parameters().size() == model->Parameters().size());
        BOOST_TEST(Internal::AreEquivalent(back, Loaded(Serialized(back->Serialize(), 0))));
        BOOST_TEST(!Internal::AreEquivalent(back, Tanh(back)));
    }
}

BOOST_AUTO_TEST_CASE(EveryElementwiseOperatorComesBack)
{
    const Variable x = InputVariable({3}, DataType::Double);
    const std::vector<Variable> operands{Sigmoid(x), Softmax(x), Exp(x)};
    for (const Internal::ElementwiseOperator& op : Internal::ElementwiseOperators())
    {
        const FunctionPtr model = op.apply({operands.data(), operands.data() + op.operandCount}, L"");
        const FunctionPtr back = Loaded(Serialized(model->Serialize()));
        BOOST_TEST((back->RootFunction()->OpName() == op.opName));
        BOOST_TEST(Result(back) == Result(model), lockstep::ToUtf8(op.opName));
    }
}

BOOST_AUTO_TEST_CASE(EveryNumberOfCntkHasAnOperator)
{
    for (const std::wstring_view name : lockstep::NumberedOperators)
        if (name != L"Block" && name != L"LatticeSequenceWithSoftmax")
            BOOST_TEST((lockstep::OperatorNamed(name).name == name));
}

BOOST_AUTO_TEST_CASE(AnOperatorWithoutANumberIsSavedByName)
{
    const Variable x = InputVariable({3}, DataType::Double, L"x");
    const FunctionPtr model = lockstep::Apply(L"TestScale", {x}, lockstep::AttributesOf(L"factor", 2.5), L"y");
    const Numbers expected = Result(ElementTimes(x, Constant::Scalar(2.5)));
    BOOST_TEST(Result(Loaded(Serialized(model->Serialize()))) == expected);
    BOOST_TEST(Result(Loaded(Contents(LOCKSTEP_TESTS "/Unit/Samples/named-operator-1"))) == expected);

    const auto refuses = [&](const char* cause, const wchar_t* key, const DictionaryValue& value) {
        Dictionary saved = model->Serialize();
        Entry(saved, L"primitive_functions", 0)[key] = value;
        return Throws(cause, [&] { Loaded(Serialized(saved)); });
    };
    BOOST_TEST(refuses("no operator named 'Later'", L"op", L"Later"));
    BOOST_TEST(refuses("no operator named 'Block'", L"op", L"Block"));
    BOOST_TEST(refuses("not a PrimitiveFunction", L"op", lockstep::BlockNumber));
    BOOST_TEST(refuses("newest known is 1", L"version", size_t{2}));
}

BOOST_AUTO_TEST_CASE(TheLargeLayoutIsCntks)
{
    Dictionary dictionary;
    dictionary[L"k"] = *ViewOf(DataType::Float, {2}, {1, -2});
    const std::string sample = "ktnc\x16\0\0\0"
                               "\x08\x02\x12\x12\x0a\x01k\x12\x0d\x08\x02\x10\x0b\x6a\x07\x08\x01\x1a\x03\x0a\x01\x02"
                               "\0\0\x80\x3f\0\0\0\xc0"s;
    BOOST_TEST((Serialized(dictionary, 0) == sample));
    BOOST_TEST((Parsed(sample) == dictionary));
}

BOOST_AUTO_TEST_CASE(ElementsNeedNotBeOnePackedArray)
{
    Dictionary dictionary;
    dictionary[L"k"] = *ViewOf(DataType::Float, {2}, {1, -2});
    const std::string head =
        "\x08\x02\x12\x1e\x0a\x01k\x12\x19\x08\x02\x10\x0b\x6a\x13\x08\x01\x1a\x03\x0a\x01\x02\x22\x0a";
    BOOST_TEST((Serialized(dictionary) == head + "\x0a\x08\0\0\x80\x3f\0\0\0\xc0"s));
    BOOST_TEST((Parsed(head + "\x0d\0\0\x80\x3f\x0d\0\0\0\xc0"s) == dictionary));
}

BOOST_AUTO_TEST_CASE(ASealIsHiddenAndRevealsAnyChangeAfterIt)
{
    Dictionary dictionary;
    dictionary.Add(L"k", *ViewOf(DataType::Float, {2}, {1, -2}), L"n", size_t{7});
    for (const size_t largeFrom : {size_t{0}, size_t{INT_MAX}})
    {
        std::ostringstream stream;
        lockstep::WriteSealed(stream, dictionary, std::nullopt, largeFrom);
        const std::string bytes = stream.str();
        BOOST_TEST((Parsed(bytes) == dictionary));
        const size_t body = Serialized(dictionary, largeFrom).size() - (largeFrom == 0 ? 10 : 2);
        for (size_t i = bytes.size() - body; i < bytes.size(); ++i)
        {
            std::string changed = bytes;
            changed[i] ^= 1;
            BOOST_TEST(Throws("its checksum is", [&] { Parsed(changed); }), "at " << i);
            BOOST_TEST(Throws("truncated or corrupt", [&] { Parsed(bytes.substr(0, i)); }), "at " << i);
        }
    }
}

BOOST_AUTO_TEST_CASE(AModelPastTwoGibibytesComesBack)
{
    constexpr size_t count = (size_t{1} << 29) + 5;
    const TemporaryFile file("", "large.model");
    {
        const Parameter w(std::make_shared<NDArrayView>(DataType::Float, NDShape{count}, Cpu));
        w.Value()->WritableDataBuffer<float>()[count - 1] = 7;
        Plus(w, Constant::Scalar(3.0F))->Save(file.Path());
    }
    const FunctionPtr back = Function::Load(file.Path(), Cpu);
    BOOST_TEST(back->Parameters().at(0).Value()->DataBuffer<float>()[count - 1] == 7);
    BOOST_TEST(back->Constants().at(0).Value()->AsScalar<float>() == 3);
}

BOOST_AUTO_TEST_CASE(AStreamNeedNotSeek)
{
    struct Pipe final : std::streambuf
    {
        explicit Pipe(std::string& bytes) { setg(bytes.data(), bytes.data(), bytes.data() + bytes.size()); }

        pos_type seekoff(off_type offset, std::ios::seekdir from, std::ios::openmode /*mode*/) override
        {
            return offset == 0 && from == std::ios::cur ? gptr() - eback() : -1;
        }
    };
    std::string bytes = Serialized(Small()->Serialize());
    Pipe good(bytes);
    std::istream stream(&good);
    BOOST_TEST(Result(Function::Load(stream, Cpu)) == Result(Small()));

    bytes.assign(size_t{1} << 20, 'x');
    Pipe foreign(bytes);
    stream.rdbuf(&foreign);
    BOOST_TEST(Throws("not a CNTK V2 file", [&] { Function::Load(stream, Cpu); }));
    BOOST_TEST(foreign.in_avail() > 0);
}

BOOST_AUTO_TEST_CASE(AFunctionMayBeListedTwiceAndAParameterMayTakeNoGradient)
{
    Dictionary model = Small()->Serialize();
    List& functions = model[L"primitive_functions"].Value<List>();
    functions.push_back(functions.front());
    Entry(model, L"inputs", 0)[L"needs_gradient"] = false;
    const FunctionPtr back = Function::Deserialize(model, Cpu);
    BOOST_TEST(Result(back) == Result(Small()));
    BOOST_TEST(!back->Parameters().at(0).NeedsGradient());
    Entry(model, L"primitive_functions", 2)[L"name"] = L"other";
    BOOST_TEST(Throws("the same uid", [&] { Function::Deserialize(model, Cpu); }));
}

BOOST_AUTO_TEST_CASE(ModelsThatShareUidsCanBeJoinedAndSaved)
{
    const std::string bytes = Serialized(Small()->Serialize());
    const FunctionPtr first = Loaded(bytes);
    const FunctionPtr second = Loaded(bytes);
    second->Parameters()[0].Value()->SetValue(0.25);
    const FunctionPtr joined = first + second->Clone(ParameterCloningMethod::Share, {{second->Arguments()[0], first}});
    BOOST_TEST(Result(Loaded(Serialized(joined->Serialize()))) == Result(joined));
}

BOOST_AUTO_TEST_CASE(OlderVersionsKeepSeedsElsewhereAndCountNoSamples)
{
    const Constant ones({3}, 1.0);
    const FunctionPtr dropout = Dropout(InputVariable({3}, DataType::Double), 0.5, 11);
    Dictionary model = BatchNormalization(dropout, ones, ones, ones, ones, Constant::Scalar(9.0), false)->Serialize();
    Dictionary seed;
    Dictionary seeds;
    seed.Add(L"rng_seed", size_t{42}, L"rng_offset", size_t{0});
    seeds[dropout->RootFunction()->Uid()] = seed;
    model.Add(L"version", size_t{2}, L"state", seeds);
    Entry(model, L"primitive_functions", 1)[L"inputs"].Value<List>().pop_back();

    const std::vector<Variable> operands = Function::Deserialize(model, Cpu)->RootFunction()->Inputs();
    BOOST_TEST(operands.at(0).Owner()->Attributes()[L"rngSeed"].Value<size_t>() == 42);
    BOOST_TEST(operands.at(5).GetValue()->AsScalar<double>() == 0);
}

BOOST_AUTO_TEST_CASE(RestoreNeedsNoDeserializerAndChangesNothingWhenRefused)
{
    const auto build = [](size_t width) { return Cubed::Of(Times(Parameter({width, 3}, 1.0), Dropout(Small(), 0.5))); };
    const TemporaryFile file("", "user.model");
    const FunctionPtr saved = build(2);
    saved->Parameters()[1].Value()->SetValue(0.5);
    saved->SaveModel(file.Path());
    BOOST_TEST(Throws("RegisterUDFDeserializeCallback", [&] { Function::LoadModel(file.Path(), Cpu); }));

    const FunctionPtr same = build(2);
    same->RestoreModel(file.Path());
    BOOST_TEST(Result(same) == Result(saved));
    const FunctionPtr wider = build(4);
    BOOST_TEST(Throws("user.model': the saved model is another one", [&] { wider->Restore(file.Path()); }));
    BOOST_TEST(NumbersOf(wider->Parameters()[1].Value()) == RandomNumbers(9, 5));
    BOOST_TEST(Throws("outputs begin with",
                      [&] { ReduceSum(Small(), Axis(0))->RestoreFromCheckpoint(Small()->Serialize()); }));
}

BOOST_AUTO_TEST_CASE(AFailedSaveKeepsTheOldFileAndALinkStaysALink)
{
    const TemporaryFile file("old", "caf\u00e9 \u4e16.model");
    const std::wstring name = file.Path();
    const std::filesystem::path path = std::u32string(name.begin(), name.end());
    rlimit usual{};
    getrlimit(RLIMIT_FSIZE, &usual);
    const rlimit tight{100, usual.rlim_max};
    std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &tight);
    const auto refusal = Throws("\u4e16.model': File too large", [&] { Small()->Save(name); });
    setrlimit(RLIMIT_FSIZE, &usual);
    BOOST_TEST(refusal);
    BOOST_TEST(Contents(path) == "old");
    BOOST_TEST(std::distance(std::filesystem::directory_iterator(path.parent_path()), {}) == 1);

    const std::filesystem::path link = path.parent_path() / "latest";
    std::filesystem::create_symlink(path, link);
    Small()->Save(link.wstring());
    BOOST_TEST(std::filesystem::is_symlink(link));
    BOOST_TEST(Result(Function::Load(name, Cpu)) == Result(Small()));
}

BOOST_AUTO_TEST_CASE(AForeignFileIsNamedWithItsKind)
{
    for (const auto& [contents, cause] : {std::pair{""s, "it is empty"},
                                          {"|x 1 2 3\n", "it is not a CNTK V2 file"},
                                          {"\x08\x07\x12\x07pytorch", "it is an ONNX model"},
                                          {"B\0C\0N\0\0\0"s, "it is truncated or corrupt"},
                                          {"version https://git-lfs.github.com/spec/v1\n", "it is only a Git LFS"},
                                          {"ktnc\xff\xff\xff\x7f\x08\x02", "it is truncated or corrupt"},
                                          {Serialized({}), "it holds a dictionary, but not a whole model"}})
    {
        const TemporaryFile file(contents, "my.model");
        BOOST_TEST(Throws<std::runtime_error>("my.model': "s + cause, [&] { Function::Load(file.Path(), Cpu); }));
    }
    BOOST_TEST(Throws("out of scope", [] { InputVariable({1}, DataType::Float16); }));
}

BOOST_AUTO_TEST_CASE(EveryTruncationIsRefused)
{
    for (const size_t largeFrom : {size_t{0}, size_t{INT_MAX}})
    {
        const std::string bytes = Serialized(Small()->Serialize(), largeFrom);
        for (size_t length = 1; length < bytes.size(); ++length)
            BOOST_TEST(Throws("cannot load", [&] { Loaded(bytes.substr(0, length)); }), "at " << length);
    }
}

BOOST_AUTO_TEST_CASE(ClaimsAreCheckedBeforeTheyCostAnything)
{
    // This file declares a tensor of 2^42 floats, but contains none of them.
    const std::string huge =
        "\x08\x02\x12\x18\x0a\x01k\x12\x13\x08\x02\x10\x0b\x6a\x0d\x08\x01\x1a\x09\x0a\x07\x80\x80\x80\x80\x80\x80\x01";
    BOOST_TEST(Throws("has 0 elements", [&] { Parsed(huge); }));
    BOOST_TEST(Throws("more bytes, but has 0", [&] { Parsed("ktnc\x1c\0\0\0"s + huge); }));

    Dictionary nested;
    nested[L"k"] = *ViewOf(DataType::Float, {1}, {1});
    const auto deepen = [&] {
        Dictionary outer;
        outer[L"k"] = std::move(nested);
        nested = outer;
    };
    for (size_t level = 1; level < lockstep::GreatestNesting; ++level)
        deepen();
    BOOST_TEST((Parsed(Serialized(nested)) == nested));
    deepen();
    BOOST_TEST(Throws("more than 32 levels", [&] { Serialized(nested); }));

    // Deeply nested lists, each of which claims to contain all the bytes that follow.
    std::string deep;
    for (uint32_t size = 6 * 100000; size > 0; size -= 6)
    {
        deep += size % 12 == 0 ? '\x5a' : '\x0a';
        for (int shift = 0; shift < 35; shift += 7)
            deep += static_cast<char>((((size - 6) >> shift) & 0x7f) | (shift < 28 ? 0x80 : 0));
    }
    std::istringstream stream("\x08\x02\x10\x09" + deep);
    DictionaryValue value;
    BOOST_TEST(Throws("more than 32 levels", [&] { stream >> value; }));
}

BOOST_AUTO_TEST_CASE(AGraphThatCannotBeIsRefusedWithItsEntry)
{
    const auto refuses = [](const char* cause, const std::function<void(Dictionary&)>& damage) {
        Dictionary model = Small()->Serialize();
        damage(model);
        return Throws(cause, [&] { Loaded(Serialized(model)); });
    };
    const auto root = [](Dictionary& model) -> Dictionary& { return Entry(model, L"primitive_functions", 1); };
    const auto uses = [&](Dictionary& model, const std::wstring& uid) { root(model)[L"inputs"] = List{uid}; };
    BOOST_TEST(refuses("in the entry 'Tanh", [&](Dictionary& model) { root(model)[L"inputs"] = List(); }));
    BOOST_TEST(
        refuses("no operator with the number 200", [&](Dictionary& model) { root(model)[L"op"] = size_t{200}; }));
    BOOST_TEST(refuses("newest known is 24", [&](Dictionary& model) { root(model)[L"version"] = size_t{25}; }));
    BOOST_TEST(refuses("limit is 1024", [&](Dictionary& model) { root(model)[L"name"] = std::wstring(1025, L'n'); }));
    BOOST_TEST(refuses("does not have", [&](Dictionary& model) { uses(model, L"nothing"); }));
    BOOST_TEST(refuses("depends on itself",
                       [&](Dictionary& model) { uses(model, model[L"root"].Value<std::wstring>() + L"_Output_0"); }));
    BOOST_TEST(
        refuses("declared as [3]", [](Dictionary& model) { Entry(model, L"inputs", 0)[L"shape"] = NDShape{3}; }));
    BOOST_TEST(
        refuses("the limit is 64", [](Dictionary& model) { Entry(model, L"inputs", 1)[L"shape"] = NDShape(65, 1); }));
}

BOOST_AUTO_TEST_CASE(BlocksThatDoubleAtEachLevelAreRefused)
{
    // Both blocks of a level have the level below as their body, so 40 levels stand for 2^40 functions.
    const Variable inner = PlaceholderVariable();
    const FunctionPtr block = AsBlock(Tanh(inner), {{inner, PlaceholderVariable()}}, L"Level");
    Dictionary model = Plus(block, block)->Serialize();
    const Dictionary blockEntry = Entry(model, L"primitive_functions", 1);
    const Dictionary sumEntry = Entry(model, L"primitive_functions", 2);
    const DictionaryValue placeholder = blockEntry[L"block_function_composite_arguments_map_keys"];
    DictionaryValue below = Entry(model, L"primitive_functions", 0)[L"uid"];
    for (int level = 0; level < 40; ++level)
    {
        Dictionary sum = sumEntry;
        sum.Add(L"uid", L"sum" + std::to_wstring(level), L"inputs", List());
        for (const wchar_t* side : {L"left", L"right"})
        {
            Dictionary half = blockEntry;
            const std::wstring uid = side + std::to_wstring(level);
            half.Add(L"uid", uid, L"inputs", placeholder, L"block_function_composite_arguments_map_values",
                     placeholder);
            half[L"block_function_composite"].Value<Dictionary>()[L"root"] = below;
            sum[L"inputs"].Value<List>().emplace_back(uid + L"_Output_0");
            model[L"primitive_functions"].Value<List>().emplace_back(half);
        }
        model[L"primitive_functions"].Value<List>().emplace_back(sum);
        model[L"root"] = below = sum[L"uid"];
    }
    BOOST_TEST(Throws("far more than any real model", [&] { Function::Deserialize(model, Cpu); }));
}

// The fuzz target aborts if what it loads does not survive a round trip, and the sanitizers watch the rest.
BOOST_AUTO_TEST_CASE(SeededDamageIsRefusedOrSurvivesARoundTrip)
{
    std::mt19937_64 random(3);
    const std::array<size_t, 8> odd{0, 1, 2, 3, 100, size_t{1} << 40, SIZE_MAX, SIZE_MAX - 2};
    size_t refused = 0;
    size_t tried = 0;
    for (const char* name : {"dense", "image", "block", "axes", "windows", "elementwise", "open"})
    {
        const std::string original = Contents(LOCKSTEP_TESTS "/Conformance/files/data/"s + name + ".model");
        BOOST_TEST_REQUIRE(!Loaded(original)->Outputs().empty());
        for (int round = 0; round < 100; ++round, ++tried)
        {
            DictionaryValue model = Parsed(original);
            std::vector<DictionaryValue*> values;
            ForEachValue(model, [&](DictionaryValue& value) { values.push_back(&value); });
            DictionaryValue& victim = *values[random() % values.size()];
            if (victim.ValueType() == DictionaryValue::Type::SizeT)
                victim = random() % 2 == 0 ? odd[random() % odd.size()] : random() % 100;
            else if (victim.ValueType() == DictionaryValue::Type::NDShape)
                victim = NDShape(random() % 5, odd[random() % odd.size()]);
            else
                victim = random() % 2 == 0 ? *values[random() % values.size()] : RandomValue(random, 1);

            std::string bytes = Serialized(model.Value<Dictionary>());
            if (round % 4 == 0)
                bytes[random() % bytes.size()] = static_cast<char>(random());
            LLVMFuzzerTestOneInput(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
            refused += Throws<std::runtime_error>("cannot load the model: ", [&] { Loaded(bytes); }) ? 1 : 0;
        }
    }
    BOOST_TEST((refused > tried / 4 && refused < tried));
}

BOOST_AUTO_TEST_SUITE_END()
