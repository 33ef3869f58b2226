#include "Tools/Grpc/Transport.h"

#include <Relay.grpc.pb.h>
#include <grpcpp/grpcpp.h>

#include <cstdlib>

namespace lockstep::tools
{
namespace
{
// Workers exchange structs as raw bytes, so all sites need the same release.
constexpr const char* ProtocolVersion = "1/" LOCKSTEP_RELEASE;

template <typename Call, typename Context>
class GrpcStream final : public Stream
{
public:
    GrpcStream(Call& call, Context& context) : m_call(call), m_context(context) {}

    bool Read(Batch& batch) override
    {
        relay::Batch message;
        if (!m_call.Read(&message))
            return false;
        batch = {message.first(), message.received()};
        for (std::string& packet : *message.mutable_packets())
            batch.packets.push_back(std::move(packet));
        return true;
    }

    bool Write(Batch batch) override
    {
        relay::Batch message;
        message.set_first(batch.first);
        message.set_received(batch.received);
        for (std::string& packet : batch.packets)
            message.add_packets(std::move(packet));
        return m_call.Write(message);
    }

    void Cancel() override { m_context.TryCancel(); }

private:
    Call& m_call;
    Context& m_context;
};

class RelayService final : public relay::Relay::Service
{
public:
    explicit RelayService(CallHandler handler) : m_handler(std::move(handler)) {}

    grpc::Status Join(grpc::ServerContext* context, grpc::ServerReaderWriter<relay::Batch, relay::Batch>* call) override
    {
        const auto said = [&](const char* key) {
            const auto found = context->client_metadata().find(key);
            return found == context->client_metadata().end() ? ""
                                                             : std::string(found->second.data(), found->second.size());
        };
        if (said("lockstep-version") != ProtocolVersion)
            return {grpc::StatusCode::PERMISSION_DENIED,
                    "the coordinator runs Lockstep " LOCKSTEP_RELEASE ", and every site must run that release"};
        Caller caller{{},
                      {said("lockstep-session"), std::strtoul(said("lockstep-workers").c_str(), nullptr, 10),
                       said("lockstep-resumes") == "1"}};
        for (const char* property : {GRPC_X509_CN_PROPERTY_NAME, GRPC_X509_SAN_PROPERTY_NAME})
            for (const grpc::string_ref& name : context->auth_context()->FindPropertyValues(property))
                caller.names.emplace_back(name.data(), name.size());
        GrpcStream stream(*call, *context);
        const std::string refusal = m_handler(caller, stream);
        return refusal.empty() ? grpc::Status(grpc::StatusCode::ABORTED, "the coordinator has ended the call")
                               : grpc::Status(grpc::StatusCode::PERMISSION_DENIED, refusal);
    }

private:
    CallHandler m_handler;
};
} // namespace

size_t Listen(const std::string& address, const Credentials& credentials, size_t bufferBytes, CallHandler handler)
{
    grpc::SslServerCredentialsOptions tls(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
    tls.pem_root_certs = credentials.authority;
    tls.pem_key_cert_pairs.push_back({credentials.key, credentials.certificate});
    grpc::ResourceQuota quota;
    quota.Resize(bufferBytes);

    int port = 0;
    grpc::ServerBuilder builder;
    builder.AddListeningPort(address, grpc::SslServerCredentials(tls), &port);
    builder.SetResourceQuota(quota);
    builder.SetMaxReceiveMessageSize(MostMessageBytes);
    // A small compressed message could take any amount of memory.
    builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
    builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0); // Or two coordinators would share a port unnoticed.
    builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, 1);
    builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 20'000);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, 20'000);

    static RelayService service(std::move(handler));
    builder.RegisterService(&service);
    static const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
    if (!server || port <= 0)
        throw std::runtime_error("cannot listen on " + address +
                                 ": the port is in use or needs privileges, or the address is not one of this host's. "
                                 "Behind a NAT, listen on 0.0.0.0");
    return static_cast<size_t>(port);
}

CallEnd Dial(const std::string& address, const Credentials& credentials, const std::string& serverName,
             const Greeting& greeting, std::chrono::milliseconds timeout, const std::function<void(Stream&)>& use)
{
    grpc::ChannelArguments arguments;
    if (!serverName.empty())
        arguments.SetSslTargetNameOverride(serverName);
    arguments.SetMaxReceiveMessageSize(MostMessageBytes);
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1); // Or a connection that has gone silent would be reused.
    arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
    const std::shared_ptr<grpc::Channel> channel = grpc::CreateCustomChannel(
        "dns:///" + address, grpc::SslCredentials({credentials.authority, credentials.key, credentials.certificate}),
        arguments);

    const auto deadline = std::chrono::system_clock::now() + timeout;
    for (grpc_connectivity_state state{};
         (state = channel->GetState(true)) == GRPC_CHANNEL_IDLE || state == GRPC_CHANNEL_CONNECTING;)
        if (!channel->WaitForStateChange(state, deadline))
            return {CallEnd::Kind::Broken, "there is no answer"};

    // On a channel that has failed, the call ends at once, and its status says why.
    grpc::ClientContext context;
    context.AddMetadata("lockstep-version", ProtocolVersion);
    context.AddMetadata("lockstep-session", greeting.session);
    context.AddMetadata("lockstep-workers", std::to_string(greeting.workers));
    context.AddMetadata("lockstep-resumes", greeting.resumes ? "1" : "0");
    const auto call = relay::Relay::NewStub(channel)->Join(&context);
    GrpcStream stream(*call, context);
    use(stream);
    const grpc::Status status = call->Finish();
    std::string reason = status.error_message();
    if (status.error_code() == grpc::StatusCode::PERMISSION_DENIED)
        return {CallEnd::Kind::Refused, reason};
    if (status.error_code() == grpc::StatusCode::CANCELLED)
        return {CallEnd::Kind::Broken, "the connection has gone silent"};

    // gRPC has no status code for a failed handshake.
    const bool isUntrusted = reason.find("andshake failed") != std::string::npos ||
                             reason.find("is not in peer certificate") != std::string::npos;
    if (const size_t cause = reason.find("last error: "); cause != std::string::npos)
        reason.erase(0, reason.find(": ", reason.find(": ", cause) + 1) + 2);
    return {isUntrusted ? CallEnd::Kind::Untrusted : CallEnd::Kind::Broken, reason};
}
} // namespace lockstep::tools
