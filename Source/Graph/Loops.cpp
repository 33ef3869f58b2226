#include "Graph/Loops.h"

#include "Base/Components.h"

namespace lockstep
{
// Its members point to each other directly, not through handles, and it cuts those pointers when it goes.
struct Loop
{
    ~Loop()
    {
        for (const FunctionPtr& member : members)
            for (Variable& operand : Access::Operands(*member))
                Access::Owner(operand) = nullptr;
    }

    std::vector<FunctionPtr> members;
};

// What the handles of one function share.
struct Anchor
{
    FunctionPtr function;
    std::shared_ptr<Loop> loop;
};

namespace
{
std::mutex anchorMutex;
} // namespace

FunctionPtr HandleOf(const CNTK::Function& function)
{
    const std::scoped_lock lock(anchorMutex);
    std::shared_ptr<Anchor> anchor = Access::AnchorOf(function).lock();
    if (!anchor)
        Access::AnchorOf(function) = anchor = std::make_shared<Anchor>(Anchor{
            std::const_pointer_cast<CNTK::Function>(function.shared_from_this()), Access::LoopOf(function).lock()});
    return {anchor, anchor->function.get()};
}

std::vector<std::vector<FunctionPtr>> LoopsAmong(const std::vector<FunctionPtr>& functions)
{
    std::unordered_map<FunctionPtr, size_t> places;
    for (size_t i = 0; i < functions.size(); ++i)
        places.emplace(functions[i], i);
    Edges uses(functions.size());
    for (size_t i = 0; i < functions.size(); ++i)
        for (const Variable& operand : Access::Operands(*functions[i]))
            if (const auto place = places.find(operand.Owner()); place != places.end())
                uses[i].push_back(place->second);

    std::vector<std::vector<FunctionPtr>> loops;
    for (const auto& [members, isCycle] : ComponentsOf(uses))
    {
        if (!isCycle)
            continue;
        loops.emplace_back().reserve(members.size());
        for (const size_t member : members)
            loops.back().push_back(functions[member]);
    }
    return loops;
}

void OwnTogether(const std::vector<FunctionPtr>& members)
{
    const auto loop = std::make_shared<Loop>();
    const std::unordered_set<FunctionPtr> isMember(members.begin(), members.end());
    for (const FunctionPtr& member : members)
    {
        // A loop only ever grows, so the new one has all that an earlier one had.
        if (const std::shared_ptr<Loop> earlier = Access::LoopOf(*member).lock())
            earlier->members.clear();
        const FunctionPtr handle = HandleOf(*member);
        Access::LoopOf(*member) = Access::AnchorOf(*member).lock()->loop = loop;
        loop->members.push_back(member->shared_from_this());
        for (Variable& operand : Access::Operands(*member))
            if (isMember.contains(operand.Owner()))
                Access::Owner(operand) = operand.Owner()->shared_from_this();
    }
}
} // namespace lockstep
