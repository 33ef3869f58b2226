// A V1 file lists its nodes with their fields, then each node's inputs, and then the nodes of each role.
#include "Serialization/V1/Model.h"

#include "Base/Errors.h"
#include "Base/Text.h"
#include "Graph/Traversal.h"
#include "Serialization/ModelParts.h"
#include "Serialization/V1/Node.h"

#include <set>
#include <sstream>

namespace lockstep::v1
{
namespace
{
constexpr size_t NewestVersion = 31;

const NodeReaders& Readers()
{
    static const NodeReaders readers = [] {
        NodeReaders all;
        for (const auto add : {AddPlainNodes, AddStoredNodes, AddShapeNodes, AddSequenceNodes, AddImageNodes})
            add(all);
        return all;
    }();
    return readers;
}

void AboutNode(const Node& node, const std::function<void()>& action)
{
    try
    {
        action();
    }
    catch (const std::exception& error)
    {
        ThrowRuntimeError("in the node '{:.80}': {}", ToUtf8(node.name), error.what());
    }
}

// A file that the C++ API saved has a uid before each name. A V2 file takes no name of more than 1024 characters.
std::wstring PublicName(const std::wstring& name)
{
    constexpr std::wstring_view infix = L"__v2libname__";
    constexpr size_t longest = 1024;
    const size_t place = name.find(infix);
    const std::wstring own = place == std::wstring::npos ? name : name.substr(place + infix.size());
    return own.size() <= longest ? own : own.substr(0, longest / 2) + own.substr(own.size() - longest / 2);
}

class NetworkReader
{
public:
    NetworkReader(std::string_view bytes, const CNTK::DeviceDescriptor& device) : m_file(bytes), m_device(device) {}

    FunctionPtr Read()
    {
        m_file.Expect("BCN");
        if (m_file.Skips("BVersion"))
        {
            m_version = m_file.Size();
            m_file.Expect("EVersion");
        }
        if (m_version == 0 || m_version > NewestVersion)
            ThrowRuntimeError("it has version {} of the V1 format, and the newest is {}", m_version, NewestVersion);
        ReadNodes();
        ReadInputs();
        ReadRoles();
        m_file.Expect("ECN");
        return Convert();
    }

private:
    void ReadNodes()
    {
        const size_t count = m_file.Count(4);
        m_file.Expect("BNodeList");
        const CNTK::DataType fallback = m_version < 7 ? m_file.TypeOfNextMatrix() : CNTK::DataType::Float;
        for (size_t i = 0; i < count; ++i)
        {
            const std::wstring precision = m_version >= 7 ? m_file.Text() : L"";
            Node node;
            node.operation = m_file.Text();
            node.name = m_file.Text();
            node.type = precision == L"double" ? CNTK::DataType::Double : fallback;
            AboutNode(node, [&] {
                const auto reader = Readers().find(node.operation);
                if (reader == Readers().end())
                    ThrowRuntimeError("the V1 operation '{:.80}' is not supported", ToUtf8(node.operation));
                if (!precision.empty() && precision != L"float" && precision != L"double")
                    ThrowRuntimeError("the precision '{:.80}' is not supported", ToUtf8(precision));
                node.make = reader->second({m_file, m_version, node});
                if (!m_nodes.emplace(node.name, node).second)
                    ThrowRuntimeError("another one has the same name");
            });
        }
        m_file.Expect("ENodeList");
    }

    Node& NamedNode()
    {
        const std::wstring name = m_file.Text();
        const auto node = m_nodes.find(name);
        if (node == m_nodes.end())
            ThrowRuntimeError("it uses the node '{:.80}', which it does not have", ToUtf8(name));
        return node->second;
    }

    std::vector<Node*> NamedNodes()
    {
        std::vector<Node*> nodes(m_file.Count(2));
        for (Node*& node : nodes)
            node = &NamedNode();
        return nodes;
    }

    void ReadInputs()
    {
        m_file.Expect("BRelation");
        for (size_t i = 0; i < m_nodes.size(); ++i)
        {
            Node& node = NamedNode();
            node.inputs = NamedNodes();
        }
        m_file.Expect("ERelation");
    }

    void ReadRoles()
    {
        // Two of these sections are obsolete, and one has two spellings.
        constexpr std::array sections{
            std::pair{"FeatureNodes", L"feature"},      std::pair{"LabelNodes", L"label"},
            std::pair{"CriterionNodes", L"criterion"},  std::pair{"CriteriaNodes", L"criterion"},
            std::pair{"NodesReqMultiSeqHandling", L""}, std::pair{"EvalNodes", L"evaluation"},
            std::pair{"OutputNodes", L"output"},        std::pair{"PairNodes", L""}};
        m_file.Expect("BRootNodes");
        for (const auto& [section, role] : sections)
        {
            std::vector<Node*>& nodes = m_roles[role];
            if (!m_file.Skips(std::string("B") + section))
                continue;
            nodes = NamedNodes();
            m_file.Expect(std::string("E") + section);
        }
        m_roles.erase(L"");
        m_file.Expect("ERootNodes");
    }

    std::vector<Node*> Roots()
    {
        std::set<const Node*> inner;
        for (const auto& [name, node] : m_nodes)
            inner.insert(node.inputs.begin(), node.inputs.end());
        for (const wchar_t* role : {L"criterion", L"evaluation", L"output"})
            for (const Node* node : m_roles[role])
                inner.erase(node);
        std::vector<Node*> roots;
        for (auto& [name, node] : m_nodes)
            if (!node.inputs.empty() && (node.isStatistic || !inner.contains(&node)))
                roots.push_back(&node);
        if (roots.empty())
            ThrowRuntimeError("it computes nothing");
        return roots;
    }

    // Makes `root` and its inputs, but leaves the first input of each delay to the caller.
    void Make(Node* root, std::vector<Node*>& delays)
    {
        std::set<const Node*> entered;
        for (std::vector stack{std::pair{root, false}}; !stack.empty();)
        {
            Node& node = *stack.back().first;
            const bool hasInputs = std::exchange(stack.back().second, true);
            if (node.variable.IsInitialized())
            {
                stack.pop_back();
                continue;
            }
            AboutNode(node, [&] {
                if (hasInputs)
                {
                    node.variable = node.make({node, PublicName(node.name), m_device});
                    CheckLimits(node.variable);
                    if (node.delayedShape)
                        delays.push_back(&node);
                    return;
                }
                if (!entered.insert(&node).second)
                    ThrowRuntimeError("it depends on itself without a delay");
                for (size_t i = node.inputs.size(); i > (node.delayedShape ? 1U : 0U); --i)
                    stack.emplace_back(node.inputs[i - 1], false);
            });
        }
    }

    FunctionPtr Convert()
    {
        const std::vector<Node*> roots = Roots();
        std::vector<Node*> delays;
        for (Node* root : roots)
            Make(root, delays);
        // Making a delay's input may append more delays to the list.
        for (size_t done = 0; done < delays.size();)
            Make(delays[done++]->inputs.front(), delays);

        std::vector<Variable> outputs;
        outputs.reserve(roots.size());
        for (const Node* root : roots)
            outputs.push_back(root->variable);
        if (!delays.empty())
        {
            std::vector<Variable> all = outputs;
            VariableMap replacements;
            for (const Node* delay : delays)
            {
                all.push_back(delay->variable);
                all.push_back(replacements[delay->standIn] = delay->inputs.front()->variable);
            }
            CNTK::Combine(all)->ReplacePlaceholders(replacements);
            std::ranges::for_each(Dependencies(outputs), CheckLimits);
        }
        FunctionPtr model = CNTK::Combine(outputs);
        model->RootFunction()->GetCustomAttributes()[L"brainScript"] = Roles();
        return model;
    }

    // Returns the nodes' roles as the `cntk` program saves them, so that the program can test the model and train it
    // further.
    CNTK::Dictionary Roles() const
    {
        CNTK::Dictionary multipliers;
        for (const auto& [name, node] : m_nodes)
            if (node.learningRateMultiplier != 0 && node.learningRateMultiplier != 1)
                multipliers[PublicName(name)] = node.learningRateMultiplier;
        CNTK::Dictionary roles;
        roles.Add(L"version", size_t{1}, L"learningRateMultipliers", multipliers);
        for (const auto& [role, nodes] : m_roles)
        {
            std::vector<CNTK::DictionaryValue> names;
            for (const Node* node : nodes)
                if (node->isUsed || (node->variable.IsInitialized() && !node->inputs.empty()))
                    names.emplace_back(PublicName(node->name));
            roles[role] = names;
        }
        return roles;
    }

    Cursor m_file;
    CNTK::DeviceDescriptor m_device;
    size_t m_version = 1;
    std::map<std::wstring, Node> m_nodes;
    std::map<std::wstring, std::vector<Node*>> m_roles;
};
} // namespace

bool MayBeModel(std::istream& stream)
{
    return stream && stream.rdbuf()->sgetc() == 'B';
}

FunctionPtr LoadModel(std::istream& stream, const CNTK::DeviceDescriptor& device)
{
    std::string marker(8, '\0');
    if (!stream.read(marker.data(), std::ssize(marker)) || !Cursor(marker).Skips("BCN"))
        ThrowRuntimeError("it is not a CNTK model");
    std::ostringstream bytes;
    bytes << marker << stream.rdbuf();
    return NetworkReader(bytes.view(), device).Read();
}
} // namespace lockstep::v1
