#include "Compiler/Passes.h"
#include "IR/Sequences.h"

#include <algorithm>
#include <set>

namespace lockstep::compiler
{
namespace
{
using ir::NodeId;

// Elementwise nodes wait in open groups. A group stays open until something outside it needs one of its values, so no
// two open groups depend on each other, and merging them cannot make a cycle.
class Scheduler
{
public:
    Scheduler(const Program& program, const Options& options)
        : m_graph(program.graph), m_largestGroup(options.optimize ? 48 : 1), m_users(m_graph.Size()),
          m_openGroup(m_graph.Size()), m_isResult(m_graph.Size()), m_isLiteralStored(m_graph.Size())
    {
        std::vector<NodeId> results = program.outputs;
        results.insert(results.end(), program.gradients.begin(), program.gradients.end());
        for (const NodeId result : results)
            m_isResult[result] = true;
        const std::vector<bool> live = m_graph.NeededBy(results);
        for (NodeId id = 0; id < m_graph.Size(); ++id)
            if (live[id])
                for (const NodeId operand : m_graph[id].operands)
                    m_users[operand].push_back(id);

        std::vector<NodeId> forwardResults = program.outputs;
        forwardResults.insert(forwardResults.end(), program.roots.begin(), program.roots.end());
        const std::vector<bool> forward = m_graph.NeededBy(forwardResults);

        const std::vector<Component> order = OrderOf(m_graph);
        for (const bool forwardPhase : {true, false})
        {
            for (const auto& [members, isCycle] : order)
            {
                if (!live[members[0]] || forward[members[0]] != forwardPhase)
                    continue;
                if (isCycle || StepLayoutOf(members[0]) != ir::NoLayout)
                    VisitScan(members);
                else
                    Visit(members[0]);
            }
            if (forwardPhase && !options.pauses)
                continue;
            for (NodeId id = 0; id < m_graph.Size(); ++id)
                if (m_openGroup[id] || (m_isResult[id] && (forward[id] || !forwardPhase)))
                    Require(id);
            if (forwardPhase)
                m_schedule.forwardTasks = m_schedule.tasks.size();
        }
    }

    Schedule Take() { return std::move(m_schedule); }

private:
    struct Group
    {
        ir::Type space;
        std::set<NodeId> members;
    };

    // A call that is made for each step needs a scan, even for the parts that are on no cycle.
    size_t StepLayoutOf(NodeId id) const
    {
        using Role = ir::External::Role;
        const auto* external = m_graph[id].As<ir::External>();
        if (!external || external->role == Role::Lengths || external->role == Role::SumOverRanks)
            return ir::NoLayout;
        return m_graph[external->role == Role::Forward ? id : m_graph[id].operands[0]].type.layout;
    }

    void VisitScan(const std::vector<NodeId>& members)
    {
        m_scanned = {members.begin(), members.end()};
        Scan scan;
        std::set<size_t> layouts;
        for (const NodeId id : members)
        {
            const ir::Node& node = m_graph[id];
            layouts.insert({node.type.layout, StepLayoutOf(id)});
            if (DelayOf(node) < 0 && m_scanned.contains(node.operands[0]))
                scan.runsBackwards = true;
            for (const NodeId operand : node.operands)
                if (!m_scanned.contains(operand) && !(node.As<ir::Elementwise>() && m_graph[operand].As<ir::Literal>()))
                    Require(operand);
        }
        layouts.erase(ir::NoLayout);
        scan.layouts.assign(layouts.begin(), layouts.end());

        scan.steps.begin = m_schedule.tasks.size();
        for (const NodeId id : members)
            Visit(id);
        for (const NodeId id : members)
            Require(id);
        scan.steps.end = m_schedule.tasks.size();
        m_schedule.scans.push_back(std::move(scan));
        m_scanned.clear();
    }

    void Visit(NodeId id)
    {
        const ir::Node& node = m_graph[id];
        if (node.As<ir::Elementwise>())
            Join(id, node.type);
        else if (node.As<ir::Reduce>())
            Join(id, m_graph[node.operands[0]].type);
        else
            std::visit([&](const auto& primitive) { EmitAlone(primitive, id); }, node.primitive);

        // Finishing a gradient early lets its bucket travel early.
        if (node.As<ir::Reduce>() || (m_isResult[id] && m_users[id].empty()))
            Require(id);
    }

    // Inputs, literals and aliases are not operations, and need no task here.
    template <typename Primitive>
    void EmitAlone(const Primitive& primitive, NodeId id)
    {
        if constexpr (std::is_constructible_v<ir::Operation, Primitive>)
        {
            // In a scan, a delay reads what earlier steps have finished.
            const bool readsEarlierSteps = DelayOf(m_graph[id]) != 0 && m_scanned.contains(id);
            for (const NodeId operand : std::span(m_graph[id].operands).subspan(readsEarlierSteps ? 1 : 0))
                Require(operand);
            m_schedule.tasks.push_back({primitive, m_graph[id].operands, {id}});
        }
    }

    void Join(NodeId id, const ir::Type& space)
    {
        const auto group = std::make_shared<Group>(Group{space, {id}});
        for (const NodeId operand : m_graph[id].operands)
        {
            const std::shared_ptr<Group> other = m_openGroup[operand];
            if (other == group || m_graph[operand].As<ir::Literal>())
                continue;
            if (other && other->space == space && other->members.size() + group->members.size() <= m_largestGroup)
                group->members.merge(other->members);
            else
                Require(operand);
            for (const NodeId member : group->members)
                m_openGroup[member] = group;
        }
        m_openGroup[id] = group;
    }

    // Makes sure that the value is in memory.
    void Require(NodeId id)
    {
        id = StorageOf(m_graph, id);
        if (const std::shared_ptr<Group> group = m_openGroup[id])
        {
            Emit(*group);
        }
        else if (const auto* literal = m_graph[id].As<ir::Literal>(); literal && !m_isLiteralStored[id])
        {
            m_isLiteralStored[id] = true;
            m_schedule.tasks.push_back({CopyProgram(m_graph[id].type, {literal->value}), {}, {id}});
        }
    }

    void Emit(const Group& group)
    {
        std::set<NodeId> inputs;
        std::set<NodeId> literals;
        for (const NodeId member : group.members)
            for (const NodeId operand : m_graph[member].operands)
                if (!group.members.contains(operand))
                    (m_graph[operand].As<ir::Literal>() ? literals : inputs).insert(operand);

        ir::Fused fused{group.space, {}, {}, {}, std::nullopt};
        std::map<NodeId, size_t> values;
        const auto number = [&](NodeId id) { values.emplace(id, values.size()); };
        std::ranges::for_each(inputs, number);
        std::ranges::for_each(literals, number);
        for (const NodeId literal : literals)
            fused.literals.push_back(m_graph[literal].As<ir::Literal>()->value);

        std::vector<NodeId> members(group.members.begin(), group.members.end());
        std::ranges::stable_partition(members, [&](NodeId member) { return !m_graph[member].As<ir::Reduce>(); });
        std::vector<NodeId> outputs;
        for (const NodeId member : members)
        {
            const ir::Node& node = m_graph[member];
            const auto operand = [&](size_t i) { return values.at(node.operands[i < node.operands.size() ? i : 0]); };
            if (const auto* reduce = node.As<ir::Reduce>())
            {
                fused.reduction = reduce->op;
                fused.results.push_back(operand(0));
                outputs.push_back(member);
            }
            else
            {
                fused.ops.push_back({node.As<ir::Elementwise>()->op, {operand(0), operand(1), operand(2)}});
                number(member);
                const auto isOutside = [&](NodeId user) { return !group.members.contains(user); };
                if (m_isResult[member] || std::ranges::any_of(m_users[member], isOutside))
                {
                    fused.results.push_back(values.at(member));
                    outputs.push_back(member);
                }
            }
            m_openGroup[member] = nullptr;
        }
        m_schedule.tasks.push_back({std::move(fused), {inputs.begin(), inputs.end()}, std::move(outputs)});
    }

    const ir::Graph& m_graph;
    size_t m_largestGroup; // Keeps a tile's values in cache.
    std::vector<std::vector<NodeId>> m_users;
    std::vector<std::shared_ptr<Group>> m_openGroup;
    std::vector<bool> m_isResult;
    std::vector<bool> m_isLiteralStored;
    std::set<NodeId> m_scanned; // The members of the scan that is being scheduled.
    Schedule m_schedule;
};
} // namespace

Schedule Fuse(const Program& program, const Options& options)
{
    return Scheduler(program, options).Take();
}
} // namespace lockstep::compiler
