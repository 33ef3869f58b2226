#include "Compiler/Passes.h"

#include <algorithm>
#include <set>

namespace lockstep::compiler
{
namespace
{
using ir::NodeId;

constexpr size_t Never = SIZE_MAX;
constexpr Buffer Unplaced = SIZE_MAX;

// Slots are shared only within a layout, so that a choice stays right for any row counts.
class Arena
{
public:
    explicit Arena(std::vector<Slot>& slots) : m_slots(slots) {}

    // The tightest free slot that fits, or else the largest free one, grown.
    size_t Take(const ir::Type& type)
    {
        std::multimap<size_t, size_t>& free = m_free[type.layout];
        if (free.empty())
        {
            m_slots.push_back({type.layout, type.RowBytes()});
            return m_slots.size() - 1;
        }
        const auto fitting = free.lower_bound(type.RowBytes());
        const size_t slot = free.extract(fitting == free.end() ? std::prev(fitting) : fitting).mapped();
        m_slots[slot].rowBytes = std::max(m_slots[slot].rowBytes, type.RowBytes());
        return slot;
    }

    void Release(size_t slot) { m_free[m_slots[slot].layout].emplace(m_slots[slot].rowBytes, slot); }

private:
    std::vector<Slot>& m_slots;
    std::map<size_t, std::multimap<size_t, size_t>> m_free; // By layout, then by size.
};

// For each node that has storage, the last task that touches it.
std::vector<size_t> LastUses(const ir::Graph& graph, const Schedule& schedule)
{
    std::vector<size_t> lastUse(graph.Size());
    for (size_t i = 0; i < schedule.tasks.size(); ++i)
        for (const auto* nodes : {&schedule.tasks[i].inputs, &schedule.tasks[i].outputs})
            for (const NodeId id : *nodes)
                lastUse[StorageOf(graph, id)] = i;
    return lastUse;
}

// For each node, whether its memory must outlast the last task that touches it.
std::vector<bool> Pinned(const Program& program, const Schedule& schedule, const std::vector<size_t>& lastUse)
{
    std::vector<bool> pinned(program.graph.Size());
    for (const NodeId output : program.outputs)
        pinned[StorageOf(program.graph, output)] = true;
    for (size_t i = 0; i < schedule.forwardTasks; ++i)
        for (const NodeId id : schedule.tasks[i].outputs)
            pinned[id] = pinned[id] || lastUse[id] >= schedule.forwardTasks;
    return pinned;
}

// Has each gradient computed straight into the caller's memory. Returns those that must be copied there instead,
// because their value lives elsewhere or is computed before the caller has named that memory.
std::vector<size_t> PlaceGradients(const Program& program, const Schedule& schedule, const Plan& plan,
                                   const std::vector<bool>& pinned, std::vector<Buffer>& buffers)
{
    std::set<NodeId> computedLate;
    for (size_t i = schedule.forwardTasks; i < schedule.tasks.size(); ++i)
        computedLate.insert(schedule.tasks[i].outputs.begin(), schedule.tasks[i].outputs.end());

    std::vector<size_t> copied;
    for (size_t i = 0; i < program.gradients.size(); ++i)
    {
        const NodeId id = StorageOf(program.graph, program.gradients[i]);
        if (!pinned[id] && computedLate.erase(id) != 0)
            buffers[id] = plan.GradientBuffer(i);
        else
            copied.push_back(i);
    }
    return copied;
}

void NoteWhenGradientsAreReady(Plan& plan)
{
    for (size_t i = 0; i < plan.steps.size(); ++i)
        for (const auto* buffers : {&plan.steps[i].inputs, &plan.steps[i].outputs})
            for (const Buffer buffer : *buffers)
                if (buffer >= plan.GradientBuffer(0) && buffer < plan.SlotBuffer(0))
                    plan.gradients[buffer - plan.GradientBuffer(0)].readyAfter = i + 1;
}
} // namespace

Plan PlaceBuffers(const Program& program, Schedule schedule, const Options& options)
{
    const ir::Graph& graph = program.graph;
    Plan plan;
    plan.forwardSteps = schedule.forwardTasks;
    plan.inputCount = program.inputCount;
    for (const NodeId gradient : program.gradients)
        plan.gradients.push_back({graph[gradient].type, 0});

    std::vector<Buffer> buffers(graph.Size(), Unplaced);
    for (NodeId id = 0; id < graph.Size(); ++id)
        if (const auto* input = graph[id].As<ir::Input>())
            buffers[id] = input->slot;
    const auto bufferOf = [&](NodeId id) {
        const Buffer buffer = buffers[StorageOf(graph, id)];
        if (buffer == Unplaced)
            ThrowLogicError("IR: a value is used, but no step computes it");
        return buffer;
    };

    std::vector<size_t> lastUse = LastUses(graph, schedule);
    std::vector<bool> pinned = Pinned(program, schedule, lastUse);
    const std::vector<size_t> copied = PlaceGradients(program, schedule, plan, pinned, buffers);
    for (const size_t gradient : copied)
        pinned[StorageOf(graph, program.gradients[gradient])] = true;

    Arena arena(plan.slots);
    for (Task& task : schedule.tasks)
    {
        Step step{{std::move(task.operation), {}, {}}, {}, {}};
        for (const NodeId id : task.outputs)
        {
            if (buffers[id] == Unplaced)
                buffers[id] = plan.SlotBuffer(arena.Take(graph[id].type));
            step.instruction.outputs.push_back(graph[id].type);
            step.outputs.push_back(buffers[id]);
        }
        for (const NodeId id : task.inputs)
        {
            step.instruction.inputs.push_back(graph[id].type);
            step.inputs.push_back(bufferOf(id));
            const NodeId storage = StorageOf(graph, id);
            if (options.optimize && lastUse[storage] == plan.steps.size() && !pinned[storage] &&
                buffers[storage] >= plan.SlotBuffer(0))
            {
                arena.Release(buffers[storage] - plan.SlotBuffer(0));
                lastUse[storage] = Never;
            }
        }
        plan.steps.push_back(std::move(step));
    }

    for (const size_t gradient : copied)
    {
        const ir::Type& type = plan.gradients[gradient].type;
        plan.steps.push_back({{CopyProgram(type), {type}, {type}},
                              {bufferOf(program.gradients[gradient])},
                              {plan.GradientBuffer(gradient)}});
    }
    for (const NodeId output : program.outputs)
        plan.outputs.push_back(bufferOf(output));
    NoteWhenGradientsAreReady(plan);
    return plan;
}
} // namespace lockstep::compiler
