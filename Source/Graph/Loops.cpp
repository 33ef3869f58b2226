// Ownership of recurrences. The functions of a loop point to each other, so reference counting alone would never free
// them.

#include "Base/Components.h"
#include "Graph/FunctionImpl.h"

#include <mutex>

namespace lockstep
{
// Owns the functions of one recurrence. They point to each other directly rather than through handles, so only pointers
// from outside the loop keep this object alive. Its destructor breaks the cycle.
struct LoopOwner
{
    ~LoopOwner()
    {
        for (const FunctionPtr& member : members)
            for (Variable& operand : FunctionImpl::Of(*member).operands)
                SetOwner(operand, nullptr);
    }

    std::vector<FunctionPtr> members;
};

// What a pointer from HandleOf keeps alive. All such pointers to one function share this object.
struct FunctionHandle
{
    FunctionPtr function;
    std::shared_ptr<LoopOwner> loop;
};

namespace
{
std::mutex handleMutex;
} // namespace

FunctionPtr HandleOf(const CNTK::Function& function)
{
    const std::scoped_lock lock(handleMutex);
    FunctionImpl& impl = FunctionImpl::Of(function);
    std::shared_ptr<FunctionHandle> handle = impl.handle.lock();
    if (!handle)
        impl.handle = handle =
            std::make_shared<FunctionHandle>(FunctionHandle{impl.self.shared_from_this(), impl.loop.lock()});
    return {handle, handle->function.get()};
}

std::vector<std::vector<FunctionPtr>> LoopsAmong(const std::vector<FunctionPtr>& functions)
{
    std::unordered_map<FunctionPtr, size_t> places;
    for (size_t i = 0; i < functions.size(); ++i)
        places.emplace(functions[i], i);
    Edges uses(functions.size());
    for (size_t i = 0; i < functions.size(); ++i)
        for (const Variable& operand : FunctionImpl::Of(*functions[i]).operands)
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

void CreateLoopOwner(const std::vector<FunctionPtr>& members)
{
    const auto loop = std::make_shared<LoopOwner>();
    const std::unordered_set<FunctionPtr> isMember(members.begin(), members.end());
    for (const FunctionPtr& member : members)
    {
        FunctionImpl& impl = FunctionImpl::Of(*member);
        // A loop only ever grows, so the new owner takes over every member of an earlier owner.
        if (const std::shared_ptr<LoopOwner> earlier = impl.loop.lock())
            earlier->members.clear();
        const FunctionPtr handle = HandleOf(*member);
        impl.loop = impl.handle.lock()->loop = loop;
        loop->members.push_back(member->shared_from_this());
        for (Variable& operand : impl.operands)
            if (isMember.contains(operand.Owner()))
                SetOwner(operand, operand.Owner()->shared_from_this());
    }
}
} // namespace lockstep
