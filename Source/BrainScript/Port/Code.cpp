#include "BrainScript/Port/Code.h"

#include "BrainScript/Text/Words.h"

#include <fmt/ranges.h>

namespace lockstep::brainscript::port
{
Code& Code::operator+=(const Code& other)
{
    pieces.insert(pieces.end(), other.pieces.begin(), other.pieces.end());
    return *this;
}

std::string Code::Text() const
{
    std::string text;
    for (auto piece = pieces.begin(); piece != pieces.end();)
    {
        if (piece->key.empty())
        {
            if (piece->isArgument && std::isalpha(static_cast<unsigned char>(piece->text[0])) == 0)
                text += fmt::format("/*{}=*/", piece->hint);
            text += piece++->text;
            continue;
        }
        std::vector<std::string> options;
        for (std::string key; piece != pieces.end() && !piece->key.empty(); ++piece)
        {
            if (piece->isDefault)
                continue;
            if (std::exchange(key, piece->key) != piece->key)
                options.push_back(fmt::format(".{} = ", key));
            options.back() += piece->text;
        }
        if (!options.empty())
            text += fmt::format("{}{{{}}}", text.ends_with('(') ? "" : ", ", fmt::join(options, ", "));
    }
    return text;
}

Code operator+(Code left, const Code& right)
{
    return left += right;
}

Code Joined(const std::vector<Code>& items)
{
    Code code;
    for (const Code& item : items)
        code += &item == items.data() ? item : ", " + item;
    return code;
}

Code Called(const std::string& function, const std::vector<Code>& items)
{
    return function + "(" + Joined(items) + ")";
}

std::string NumberText(double number)
{
    if (!std::isfinite(number))
        return std::isnan(number) ? "NAN" : number > 0 ? "HUGE_VAL" : "-HUGE_VAL";
    // The config's arithmetic leaves errors in the last bits, so that 0.05 * 6 would be 0.30000000000000004.
    const double rounded = std::strtod(fmt::format("{:.12g}", number).c_str(), nullptr);
    return fmt::format("{}", std::abs(rounded - number) <= 1e-15 * std::abs(number) ? rounded : number);
}

double Unrounded(double number)
{
    const auto single = static_cast<float>(number);
    const std::string text = fmt::format("{}", single);
    return single == number && text.size() < 9 ? std::strtod(text.c_str(), nullptr) : number;
}

namespace
{
// Octal escapes end by themselves, unlike hexadecimal ones.
void AppendEscaped(std::string& text, unsigned char character)
{
    if (character == '"' || character == '\\')
        text += '\\';
    if (character >= ' ' && character <= '~')
        text += static_cast<char>(character);
    else
        text += fmt::format("\\{:03o}", character);
}

bool IsReservedWord(const std::string& word)
{
    // Keywords, macros without an underscore, and what the generated code calls or declares.
    static const std::string words =
        " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class"
        " co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype"
        " default delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline"
        " int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public "
        "register"
        " reinterpret_cast requires return short signed sizeof static static_assert static_cast struct switch template"
        " this thread_local throw true try typedef typeid typename union unsigned using virtual void volatile wchar_t"
        " while xor xor_eq assert errno stdin stdout stderr offsetof unix linux main std cntk size_t network"
        " NULL EOF WEOF NAN INFINITY BUFSIZ CNTK Alias Argmax Argmin AveragePooling Axis BatchNormalization"
        " BuildNetwork Combine Constant Convolution ConvolutionTranspose Crop DataType Dense Dropout Embedding Fixed"
        " Function FunctionPtr FutureValue GRU Hardmax InputVariable Internal LSTM Layer LayerNormalization"
        " LayerStack Layers Learned Linear LogSoftmax Matrix MaxPooling NDShape Network Parameter PastValue PerAxis"
        " Pooling Precision ReadMatrix Reshape Scalar Sequence Sequential Slice Softmax Softplus Splice Square"
        " Stabilizer Sum Times Transpose Unpooling Value Variable CriterionAccumulator CriterionTotal"
        " CriterionTotals DataStatistic EachEpoch EpochMinibatch EpochPlan EpochReader EpochSession EpochSessionOptions"
        " EpochSpans MergePolicy MinibatchShare ParallelMethod ParallelOptions TrainableModel Deserializer"
        " DeviceDescriptor Learners Trainer Learner Run Mean ElementDivide"
        " ReduceSum ReduceMean ReduceMax ReduceMin ReduceLogSum SquaredError CrossEntropyWithSoftmax"
        " ClassificationError TransposeTimes CosineDistance OptimizedRNNStack ROIPooling LambdaRank"
        " Erf GELU ScaledDotProductAttention MultiLabelCrossEntropyWithSoftmax ArgumentNamed ";
    const bool mayBeMacro = word.find('_') != std::string::npos && std::isupper(word[0]) != 0 &&
                            std::ranges::none_of(word, [](char letter) { return std::islower(letter) != 0; });
    const bool isElementwise =
        std::ranges::any_of(ElementwiseFunctions(), [&](const auto& entry) { return entry.second == word; });
    return mayBeMacro || isElementwise || words.find(" " + word + " ") != std::string::npos;
}
} // namespace

const std::map<std::string, std::string>& ElementwiseFunctions()
{
    static const std::map<std::string, std::string> functions = [] {
        std::map<std::string, std::string> all;
        for (const cntk::Internal::ElementwiseOperator& op : cntk::Internal::ElementwiseOperators())
            all[Narrow(op.opName)] = Narrow(op.functionName);
        return all;
    }();
    return functions;
}

std::string Quoted(std::string_view utf8)
{
    std::string text = "\"";
    for (const char byte : utf8)
        AppendEscaped(text, static_cast<unsigned char>(byte));
    return text + '"';
}

std::string QuotedWide(std::string_view utf8)
{
    std::string text = "L\"";
    for (const wchar_t character : Wide(utf8))
        if (character < 0xa0)
            AppendEscaped(text, static_cast<unsigned char>(character));
        else
            text += character > 0xffff ? fmt::format("\\U{:08x}", int{character})
                                       : fmt::format("\\u{:04x}", int{character});
    return text + '"';
}

std::string CommentText(std::string_view utf8)
{
    // A backslash would join the next line to the comment.
    std::string text(utf8);
    std::ranges::replace_if(text, [](char letter) { return letter < ' ' || letter > '~' || letter == '\\'; }, '_');
    return text;
}

Piece NumberValue(double number, const std::string& hint)
{
    return {Piece::Kind::Value, NumberText(number), nullptr, "double", hint, {number}};
}

Piece SizeValue(size_t size, const std::string& hint)
{
    return {Piece::Kind::Value, std::to_string(size), nullptr, "size_t", hint, {static_cast<double>(size)}};
}

Piece IntValue(int number, const std::string& hint)
{
    return {Piece::Kind::Value, std::to_string(number), nullptr, "int", hint, {static_cast<double>(number)}};
}

Piece FlagValue(bool flag, const std::string& hint)
{
    return {Piece::Kind::Value, flag ? "true" : "false", nullptr, "bool", hint};
}

Piece NameValue(std::string_view utf8)
{
    return {Piece::Kind::Value, QuotedWide(utf8), nullptr, "const std::wstring&", "name"};
}

Piece SeedValue(size_t seed)
{
    return {Piece::Kind::Seed, std::to_string(seed), nullptr, "unsigned long", "seed", {static_cast<double>(seed)}};
}

Piece ShapeValue(const cntk::NDShape& shape, const std::string& hint)
{
    Piece piece{Piece::Kind::Value, "", nullptr, "const NDShape&", hint};
    std::vector<std::string> sizes;
    for (const size_t size : shape.Dimensions())
    {
        sizes.push_back(size == cntk::NDShape::InferredDimension ? "NDShape::InferredDimension" : std::to_string(size));
        piece.numbers.push_back(static_cast<double>(size));
    }
    piece.text = shape.IsUnknown()   ? "NDShape::Unknown()"
                 : shape.Rank() == 0 ? "NDShape()"
                                     : fmt::format("{{{}}}", fmt::join(sizes, ", "));
    return piece;
}

std::string AxisText(const cntk::Axis& axis)
{
    using cntk::Axis;
    for (const auto& [known, name] : {std::pair(Axis::AllStaticAxes(), "AllStaticAxes"),
                                      {Axis::AllAxes(), "AllAxes"},
                                      {Axis::EndStaticAxis(), "EndStaticAxis"},
                                      {Axis::DefaultBatchAxis(), "DefaultBatchAxis"},
                                      {Axis::DefaultDynamicAxis(), "DefaultDynamicAxis"},
                                      {Axis::OperandSequenceAxis(), "OperandSequenceAxis"}})
        if (axis == known)
            return fmt::format("Axis::{}()", name);
    return axis.IsStaticAxis() ? fmt::format("Axis({})", axis.StaticAxisIndex())
                               : fmt::format("Axis({})", QuotedWide(Narrow(axis.Name())));
}

Code InitializerCode(const cntk::ParameterInitializer& init, bool withRanksAndSeed)
{
    std::string type = Narrow(init[L"initializerType"].Value<std::wstring>());
    if (type == "constant")
        return Called("ConstantInitializer", {NumberValue(Unrounded(init[L"value"].Value<double>()), "initValue")});
    if (type == "bilinear")
        return Called("BilinearInitializer", {SizeValue(init[L"kernelWidth"].Value<size_t>(), "width"),
                                              SizeValue(init[L"kernelHeight"].Value<size_t>(), "height")});
    type = type == "uniform1" ? "uniform" : type == "TruncNormal" ? "truncatedNormal" : type;
    const double scale = Unrounded(init[L"scale"].Value<double>());
    std::vector<Code> arguments;
    if (withRanksAndSeed || scale != 1 || type == "uniform" || type == "normal")
        arguments.emplace_back(NumberValue(scale, "initValueScale"));
    for (const auto& [key, fallback] : {std::pair(L"outputRank", 1), {L"filterRank", 0}})
        if (withRanksAndSeed && init.Contains(key))
        {
            const int rank = init[key].Value<int>();
            arguments.emplace_back(std::to_string(rank == cntk::SentinelValueForInferParamInitRank ? fallback : rank));
        }
    if (withRanksAndSeed)
        arguments.emplace_back(SeedValue(init[L"randomSeed"].Value<size_t>()));
    type[0] = static_cast<char>(std::toupper(type[0]));
    return Called(type + "Initializer", arguments);
}

void Identifiers::ReserveThoseIn(const Code& code)
{
    for (const Piece& piece : code.pieces)
        if (piece.kind == Piece::Kind::Text && !piece.text.empty() && std::isupper(piece.text[0]) != 0)
            m_taken.insert(piece.text.substr(0, piece.text.find_first_of("(:")));
}

std::string Identifiers::Like(std::string_view name)
{
    std::string base;
    for (const char letter : name.substr(0, 60))
        if (std::isalnum(static_cast<unsigned char>(letter)) != 0 && letter > 0)
            base += letter;
        else if (!base.empty() && !base.ends_with('_'))
            base += '_';
    while (base.ends_with('_'))
        base.pop_back();
    if (base.empty() || std::isdigit(base[0]) != 0)
        base.insert(0, "v");
    if (IsReservedWord(base))
        base += '_';
    std::string identifier = base;
    const bool endsInDigit = std::isdigit(base.back()) != 0;
    for (size_t count = 2; !m_taken.insert(identifier).second; ++count)
        identifier = fmt::format("{}{}{}", base, endsInDigit ? "_" : "", count);
    return identifier;
}
} // namespace lockstep::brainscript::port
