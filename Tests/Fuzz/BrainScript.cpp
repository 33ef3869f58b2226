// BrainScript's libFuzzer target. Any text must either be accepted or be refused with an Error, both as a config and as
// a BrainScript expression or record.
#include "BrainScript/Config/Config.h"
#include "BrainScript/Language/Interpreter.h"

#include <cstdint>

using namespace lockstep::brainscript;

namespace
{
void Attempt(const std::function<void()>& work)
{
    try
    {
        work();
    }
    catch (const Error&) // NOLINT(bugprone-empty-catch): any other exception is a finding
    {
    }
}

void ReadSettings(const Block& block, int depth)
{
    for (const std::string& name : block.Names())
        Attempt([&] {
            const std::optional<Setting> setting = block.FindOwn(name);
            if (setting && setting->IsBlock() && depth < 4)
                ReadSettings(setting->AsBlock(), depth + 1);
            else if (setting)
                for (const Setting& item : setting->Items())
                    item.Number();
        });
}

void Evaluate(const SourceText& text)
{
    // Use up most of the interpreter's budget first, so that a run is quick and fits on an ordinary stack.
    Interpreter interpreter;
    interpreter.Spend(MostEvaluations - 2000, MostTextBytes - (size_t{1} << 20), {}, nullptr);
    const Value value = interpreter.Evaluate(text);
    if (const Record* record = As<Record>(value))
        for (const auto& [name, member] : record->members)
            interpreter.Flatten(member);
}
} // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size)
{
    const SourceText text("fuzz", {reinterpret_cast<const char*>(data), size});
    Attempt([&] {
        const Block config(text);
        ReadSettings(config, 0);
        config.Warnings();
    });
    if (text.Chars().find("include") == std::string::npos) // An include would read arbitrary local files.
        Attempt([&] { Evaluate(text); });
    return 0;
}
