// The registries from which user functions are created by name, for example when a model is loaded.
#include "Base/Errors.h"
#include "Base/Text.h"
#include "Lockstep/Function.h"

#include <dlfcn.h>

#include <map>
#include <mutex>

using namespace lockstep;

namespace CNTK
{
namespace
{
struct Plugin
{
    std::wstring module;
    std::wstring method;
    Function* (*factory)(const Variable*, size_t, const Dictionary*, const wchar_t*) = nullptr;
};

template <typename Entry>
class Registry
{
public:
    static void Add(const std::wstring& opName, Entry entry)
    {
        const std::scoped_lock lock(Instance().m_mutex);
        if (!Instance().m_entries.emplace(opName, std::move(entry)).second)
            ThrowInvalidArgument("the user function '{}' is already registered", ToUtf8(opName));
    }

    /// Returns an empty entry if the name is not registered.
    static Entry Find(const std::wstring& opName)
    {
        const std::scoped_lock lock(Instance().m_mutex);
        const auto found = Instance().m_entries.find(opName);
        return found == Instance().m_entries.end() ? Entry() : found->second;
    }

private:
    static Registry& Instance()
    {
        static Registry registry;
        return registry;
    }

    std::mutex m_mutex;
    std::map<std::wstring, Entry> m_entries;
};
} // namespace

void Function::RegisterUDFDeserializeCallback(const std::wstring& uniqueOpName,
                                              const UDFDeserializeCallback& deserializer)
{
    Registry<UDFDeserializeCallbackPtr>::Add(uniqueOpName, std::make_shared<UDFDeserializeCallback>(deserializer));
}

UDFDeserializeCallbackPtr Function::GetUDFDeserializeCallback(const std::wstring& uniqueOpName)
{
    return Registry<UDFDeserializeCallbackPtr>::Find(uniqueOpName);
}

void Function::RegisterNativeUserFunction(const std::wstring& uniqueOpId, const std::wstring& moduleName,
                                          const std::wstring& factoryMethodName)
{
    const std::string file = ToUtf8(moduleName) + (moduleName.ends_with(L".so") ? "" : ".so");
    void* library = dlopen(file.c_str(), RTLD_NOW); // Never closed, since its functions may live until exit.
    void* symbol = library ? dlsym(library, ToUtf8(factoryMethodName).c_str()) : nullptr;
    if (!symbol)
        ThrowRuntimeError("cannot register the user function '{}': {}", ToUtf8(uniqueOpId), dlerror());
    Registry<Plugin>::Add(uniqueOpId,
                          {moduleName, factoryMethodName, reinterpret_cast<decltype(Plugin::factory)>(symbol)});
}

FunctionPtr Function::NativeUserFunction(const std::wstring& opId, const std::vector<Variable>& operands,
                                         const Dictionary& functionConfig, const std::wstring& userFunctionInstanceName)
{
    const Plugin plugin = Registry<Plugin>::Find(opId);
    if (!plugin.factory)
        ThrowInvalidArgument("the user function '{}' is unknown: call RegisterNativeUserFunction", ToUtf8(opId));
    return AsComposite(FunctionPtr(plugin.factory(operands.data(), operands.size(), &functionConfig,
                                                  userFunctionInstanceName.c_str())),
                       userFunctionInstanceName);
}

bool Internal::IsNativeUserFunctionRegistered(const std::wstring& uniqueOpName)
{
    return Registry<Plugin>::Find(uniqueOpName).factory != nullptr;
}

std::wstring Function::ModuleName() const
{
    return Registry<Plugin>::Find(OpName()).module;
}

std::wstring Function::DeserializeMethodName() const
{
    return Registry<Plugin>::Find(OpName()).method;
}
} // namespace CNTK
