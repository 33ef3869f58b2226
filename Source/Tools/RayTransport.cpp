// The connections of `comm=ray`. Each is a slot for one worker, which Ray reserves on a node of its choice. They all
// pass through one child, launch_ray.py, in lines of the form `KIND INDEX TEXT`.
//
// It takes `open`, `send` (a line for the agent), `kill` and `quit`. It answers, after a mark, with `queued`, `placed`
// (the node's address and id, and the slot's GPU), `line` (from the agent), `ended` and `failed` (why it cannot go on).
#include "Tools/ErrorLog.h"
#include "Tools/HostAgent.h"
#include "Tools/HostMessage.h"
#include "Tools/HostTransport.h"
#include "Tools/PythonScript.h"

#include <fmt/core.h>

#include <filesystem>
#include <sstream>

namespace lockstep::tools
{
namespace
{
constexpr std::string_view RayMark = "\x1elockstep-ray-1 ";
constexpr Seconds TimeToRelease{10};

// The slots of one node come and go within this time of each other.
constexpr Seconds SameNewsPeriod{5};

class RayTransport final : public HostTransport
{
public:
    RayTransport(const Launch::Ray& ray, const Launch::Elastic& limits)
    {
        m_script.Start(PythonCommand(
            "launch_ray.py", {ray.address, std::to_string(limits.fewestWorkers), std::to_string(limits.mostWorkers),
                              std::to_string(ray.cpus), ray.gpus ? std::to_string(*ray.gpus) : "",
                              std::filesystem::read_symlink("/proc/self/exe"), HostAgentSubcommand}));
    }

    bool IsScheduled() const override { return true; }
    void Open(size_t index) override { Tell("open", index); }
    void Send(size_t index, const std::string& line) override { Tell("send", index, line); }
    void Kill(size_t index) override { Tell("kill", index); }

    Event Next() override
    {
        Event event = m_script.Next();
        if (event.kind == Event::Kind::Ended)
            ThrowPythonHasEnded("ray", event.number);
        if (event.kind != Event::Kind::Line)
            return event;
        const size_t mark = event.line.find(RayMark);
        WriteError(event.line.substr(0, mark)); // Ray's own warnings.
        if (mark == std::string::npos)
            return {};
        m_hasAnswered = true;
        return Translated(event.line.substr(mark + RayMark.size()));
    }

    // News of a node is printed once, and not for each of its slots.
    void Report(size_t index, const std::string& line) override
    {
        const TimePoint now = Clock::now();
        std::erase_if(m_news, [&](const auto& news) { return now > news.second.second + SameNewsPeriod; });
        if (m_news.try_emplace(line, index, now).first->second.first == index)
            WriteError(line);
    }

    void Release() override
    {
        Tell("quit", 0);
        for (const TimePoint limit = Clock::now() + TimeToRelease; m_hasAnswered && Clock::now() < limit;)
            if (const Event::Kind kind = m_script.Next().kind;
                kind == Event::Kind::Ended || kind == Event::Kind::Signal)
                return;
    }

private:
    void Tell(const char* kind, size_t index, const std::string& line = "\n")
    {
        m_script.Send(0, fmt::format("{} {} {}", kind, index, line));
    }

    static Event Translated(const std::string& answer)
    {
        std::istringstream fields(answer);
        std::string kind;
        size_t index = 0;
        std::string text;
        std::getline((fields >> kind >> index).ignore(), text);
        if (kind == "failed")
            throw std::runtime_error(text);
        if (kind == "ended")
            return {Event::Kind::Ended, index};
        if (kind == "line")
            return {Event::Kind::Line, index, 0, text + '\n'};
        if (kind == "queued")
            return {Event::Kind::Line, index, 0, HostMessage{HostMessage::Kind::Queued}.Text()};
        Words place(3);
        std::istringstream(text) >> place[0] >> place[1] >> place[2];
        return {Event::Kind::Line, index, 0, HostMessage{HostMessage::Kind::Placed, 0, place}.Text()};
    }

    Children m_script{{.suspends = false, .readsInput = false}};
    std::map<std::string, std::pair<size_t, TimePoint>> m_news; // Which slot each recent line was about, and when.
    bool m_hasAnswered = false;
};
} // namespace

std::unique_ptr<HostTransport> NewRayTransport(const Launch::Ray& ray, const Launch::Elastic& limits)
{
    return std::make_unique<RayTransport>(ray, limits);
}
} // namespace lockstep::tools
