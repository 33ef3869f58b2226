#include "Tools/ErrorLog.h"
#include "Tools/HostAgent.h"
#include "Tools/HostTransport.h"

namespace lockstep::tools
{
namespace
{
// Each connection is a child process: the agent, or the ssh that runs it.
class SshTransport final : public HostTransport
{
public:
    explicit SshTransport(const std::vector<Launch::Host>& hosts)
    {
        for (const Launch::Host& host : hosts)
            m_commands.push_back(HostAgentCommand(host.name));
    }

    bool IsScheduled() const override { return false; }
    void Open(size_t index) override { m_children.Start(index, m_commands[index]); }
    void Send(size_t index, const std::string& line) override { m_children.Send(index, line); }
    void Kill(size_t index) override { m_children.Signal(index, SIGKILL); }
    Event Next() override { return m_children.Next(); }
    void Report(size_t /*index*/, const std::string& line) override { WriteError(line); }

private:
    std::vector<Command> m_commands;
    Children m_children{{.suspends = false, .readsInput = false}};
};
} // namespace

std::unique_ptr<HostTransport> NewSshTransport(const std::vector<Launch::Host>& hosts)
{
    return std::make_unique<SshTransport>(hosts);
}
} // namespace lockstep::tools
