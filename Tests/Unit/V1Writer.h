// Writes models in CNTK's V1 format, with the fields of each node given by the test.
#pragma once

#include "Support.h"

namespace v1writer
{
using Sizes = std::vector<uint32_t>;

template <typename... T>
std::string Raw(T... values)
{
    return (std::string(reinterpret_cast<const char*>(&values), sizeof values) + ...);
}

inline std::string Text(const std::u16string& text)
{
    return {reinterpret_cast<const char*>(text.c_str()), 2 * text.size() + 2};
}

inline std::string Shape(const Sizes& sizes)
{
    std::string bytes = Raw(static_cast<uint32_t>(sizes.size()));
    for (const uint32_t size : sizes)
        bytes += Raw(size);
    return bytes;
}

inline std::string Flags(const std::string& flags)
{
    return Raw(flags.size()) + flags;
}

class ModelFile
{
public:
    using Names = std::vector<std::u16string>;

    explicit ModelFile(size_t formatVersion, bool hasDoubles = false) : version(formatVersion), isDouble(hasDoubles) {}

    std::string Number(double value) const { return isDouble ? Raw(value) : Raw(static_cast<float>(value)); }

    std::string Matrix(size_t rows, const support::Numbers& numbers) const
    {
        std::string bytes =
            "d" + Text(u"BMAT") + Raw(Number(0).size()) + Text(u"unnamed") + Raw(0, rows, numbers.size() / rows);
        for (const double number : numbers)
            bytes += Number(number);
        return bytes + Text(u"EMAT");
    }

    ModelFile& Node(const std::u16string& name, const std::u16string& operation, const Names& inputs,
                    const std::string& fields = "")
    {
        const std::string precision = version >= 7 ? Text(isDouble ? u"double" : u"float") : "";
        m_nodes[name] = {precision + Text(operation) + Text(name) + fields, Text(name) + List(inputs)};
        return *this;
    }

    ModelFile& Input(const std::u16string& name, const Sizes& shape)
    {
        return Node(name, u"InputValue", {},
                    Raw(size_t{0}, size_t{0}) + Shape(shape) + (version >= 8 ? Raw(1) + Text(u"") : "") +
                        (version >= 10 ? Raw(0.0F) : ""));
    }

    ModelFile& Parameter(const std::u16string& name, const Sizes& shape, const support::Numbers& numbers,
                         float multiplier = 1)
    {
        const std::string head = version >= 3 ? Raw(multiplier) + Shape(shape)
                                              : Raw(multiplier != 0, size_t{shape[0]}, numbers.size() / shape[0]);
        return Node(name, u"LearnableParameter", {}, head + Matrix(shape[0], numbers));
    }

    std::string Product() const { return (version >= 3 ? Raw(size_t{1}) : "") + (version >= 12 ? Raw(-1) : ""); }

    /// Returns the serialized fields that convolution and pooling nodes have in common.
    std::string Window(const Sizes& kernel, const Sizes& strides, const std::string& pad, int poolKind,
                       int layout = 1) const
    {
        return Shape(kernel) + Shape({1}) + Shape(strides) + Flags("\1") + Flags(pad) + Shape({0}) + Shape({0}) +
               Raw(poolKind, layout, size_t{0}) + (version >= 9 ? Raw(false) : "") + (version >= 20 ? Shape({0}) : "") +
               (version >= 21 ? Raw(false) : "") + (version >= 23 ? Raw(false) : "");
    }

    std::string Bytes(const Names& criteria = {}, const Names& outputs = {}) const
    {
        std::string nodes;
        std::string relations;
        for (const auto& [name, parts] : m_nodes)
        {
            nodes += parts.first;
            relations += parts.second;
        }
        const std::string roles = Section(u"FeatureNodes", List({})) + Section(u"LabelNodes", List({})) +
                                  Section(version < 3 ? u"CriteriaNodes" : u"CriterionNodes", List(criteria)) +
                                  Section(u"EvalNodes", List({})) + Section(u"OutputNodes", List(outputs));
        return Section(u"CN", (version > 1 ? Section(u"Version", Raw(version)) : "") + Raw(m_nodes.size()) +
                                  Section(u"NodeList", nodes) + Section(u"Relation", relations) +
                                  Section(u"RootNodes", roles));
    }

    size_t version;
    bool isDouble;

private:
    static std::string Section(const std::u16string& name, const std::string& contents)
    {
        return Text(u"B" + name) + contents + Text(u"E" + name);
    }

    static std::string List(const Names& names)
    {
        std::string bytes = Raw(names.size());
        for (const std::u16string& name : names)
            bytes += Text(name);
        return bytes;
    }

    std::map<std::u16string, std::pair<std::string, std::string>> m_nodes;
};
} // namespace v1writer
