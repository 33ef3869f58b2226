#include "Tools/Grpc/Credentials.h"

#include "Base/Errors.h"

#include <fcntl.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <memory>
#include <sstream>

namespace lockstep::tools
{
namespace
{
constexpr std::string_view InvitationMark = "lockstep-invitation";
constexpr int InvitationVersion = 1;

using KeyPair = std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)>;
using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;
using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;
using File = std::unique_ptr<FILE, int (*)(FILE*)>;

void RequireOpenSsl(bool hasSucceeded)
{
    if (!hasSucceeded)
        ThrowRuntimeError("OpenSSL cannot make a key or a certificate");
}

std::string PemOf(const auto& write)
{
    const Bio memory(BIO_new(BIO_s_mem()), BIO_free);
    RequireOpenSsl(memory && write(memory.get()) == 1);
    char* text = nullptr;
    const long size = BIO_get_mem_data(memory.get(), &text);
    return {text, static_cast<size_t>(size)};
}

struct Identity
{
    using Extensions = std::map<int, std::string>;

    // Without an issuer, the certificate signs itself.
    Identity(const std::string& name, const Extensions& extensions, const Identity* issuer)
    {
        issuer = issuer ? issuer : this;
        X509* const own = certificate.get();
        constexpr long day = 24L * 60 * 60; // The sites' clocks may be behind.
        RequireOpenSsl(key && own && X509_set_version(own, X509_VERSION_3) == 1 &&
                       ASN1_INTEGER_set_uint64(X509_get_serialNumber(own),
                                               std::stoull(RandomToken().substr(0, 15), nullptr, 16) + 1) == 1 &&
                       X509_gmtime_adj(X509_getm_notBefore(own), -day) &&
                       X509_gmtime_adj(X509_getm_notAfter(own), 3650 * day) && X509_set_pubkey(own, key.get()) == 1 &&
                       X509_NAME_add_entry_by_txt(X509_get_subject_name(own), "CN", MBSTRING_ASC,
                                                  reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1,
                                                  0) == 1 &&
                       X509_set_issuer_name(own, X509_get_subject_name(issuer->certificate.get())) == 1);
        X509V3_CTX context{};
        X509V3_set_ctx(&context, issuer->certificate.get(), own, nullptr, nullptr, 0);
        for (const auto& [kind, value] : extensions)
        {
            const std::unique_ptr<X509_EXTENSION, decltype(&X509_EXTENSION_free)> extension(
                X509V3_EXT_conf_nid(nullptr, &context, kind, value.c_str()), X509_EXTENSION_free);
            RequireOpenSsl(extension && X509_add_ext(own, extension.get(), -1) == 1);
        }
        RequireOpenSsl(X509_sign(own, issuer->key.get(), EVP_sha256()) > 0);
    }

    std::string CertificateText() const
    {
        return PemOf([&](BIO* to) { return PEM_write_bio_X509(to, certificate.get()); });
    }

    std::string KeyText() const
    {
        return PemOf(
            [&](BIO* to) { return PEM_write_bio_PrivateKey(to, key.get(), nullptr, nullptr, 0, nullptr, nullptr); });
    }

    KeyPair key{EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), EVP_PKEY_free};
    Certificate certificate{X509_new(), X509_free};
};

// Returns the file's text without a byte order mark or carriage returns, which an editor or a mail program may add.
std::string ReadPemFile(const std::filesystem::path& path, const char* role, bool isSecret)
{
    const int descriptor = open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC); // A pipe must not block this.
    const File file(descriptor < 0 ? nullptr : fdopen(descriptor, "r"), fclose);
    struct stat status = {};
    if (!file || fstat(fileno(file.get()), &status) != 0)
        ThrowRuntimeError("cannot read the {} '{}': {}", role, path.string(), std::strerror(errno));
    if (!S_ISREG(status.st_mode) || status.st_size > 1 << 20)
        ThrowRuntimeError("the {} '{}' must be a file of at most 1 MiB", role, path.string());
    if (isSecret && (status.st_mode & (S_IRWXG | S_IRWXO)) != 0)
        ThrowRuntimeError("the {0} '{1}' is a secret, but others have access to it (its mode is {2:o}): chmod 600 {1}",
                          role, path.string(), status.st_mode & 0777);
    std::string text(static_cast<size_t>(status.st_size), '\0');
    text.resize(std::fread(text.data(), 1, text.size(), file.get()));
    std::erase(text, '\r');
    return text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text;
}

Bio BioOf(const std::string& text)
{
    return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free};
}

Certificate CertificateIn(const std::string& text, const std::filesystem::path& path)
{
    Certificate certificate(PEM_read_bio_X509(BioOf(text).get(), nullptr, nullptr, nullptr), X509_free);
    if (!certificate)
        ThrowRuntimeError("'{}' holds no whole certificate in PEM format", path.string());
    return certificate;
}

// gRPC would say no more than that the handshake has failed.
void RequireUsable(const Credentials& credentials, const CredentialFiles& files)
{
    CertificateIn(credentials.authority, files.authority);
    const Certificate certificate = CertificateIn(credentials.certificate, files.certificate);
    pem_password_cb* const noPassword = [](char* /*to*/, int /*size*/, int /*writes*/, void* /*data*/) { return -1; };
    const KeyPair key(PEM_read_bio_PrivateKey(BioOf(credentials.key).get(), nullptr, noPassword, nullptr),
                      EVP_PKEY_free);
    if (!key)
        ThrowRuntimeError("'{}' holds no whole private key in PEM format, without a password", files.key.string());
    if (X509_check_private_key(certificate.get(), key.get()) != 1)
        ThrowRuntimeError("the key in '{}' is not that of the certificate in '{}'", files.key.string(),
                          files.certificate.string());
    if (X509_cmp_current_time(X509_get0_notBefore(certificate.get())) > 0 ||
        X509_cmp_current_time(X509_get0_notAfter(certificate.get())) < 0)
        ThrowRuntimeError("the certificate in '{}' has expired or is not valid yet, or this host's clock is wrong",
                          files.certificate.string());
}
} // namespace

std::string RandomToken()
{
    std::array<uint64_t, 2> bits{};
    RequireOpenSsl(RAND_bytes(reinterpret_cast<unsigned char*>(bits.data()), sizeof bits) == 1);
    return fmt::format("{:016x}{:016x}", bits[0], bits[1]);
}

IssuedCredentials IssueCredentials(const std::vector<std::string>& sites)
{
    const Identity authority("lockstep job " + RandomToken(),
                             {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                              {NID_key_usage, "critical,keyCertSign"},
                              {NID_subject_key_identifier, "hash"}},
                             nullptr);
    const auto issue = [&](const std::string& name, Identity::Extensions extensions) {
        extensions.insert({{NID_basic_constraints, "critical,CA:FALSE"},
                           {NID_key_usage, "critical,digitalSignature"},
                           {NID_authority_key_identifier, "keyid"}});
        const Identity identity(name, extensions, &authority);
        return Credentials{authority.CertificateText(), identity.CertificateText(), identity.KeyText()};
    };
    IssuedCredentials issued;
    issued.coordinator = issue(CoordinatorName, {{NID_ext_key_usage, "serverAuth"},
                                                 {NID_subject_alt_name, std::string("DNS:") + CoordinatorName}});
    for (const std::string& site : sites)
        issued.sites[site] = issue(site, {{NID_ext_key_usage, "clientAuth"}});
    return issued;
}

Credentials ReadCredentials(const CredentialFiles& files)
{
    Credentials credentials{ReadPemFile(files.authority, "authority", false),
                            ReadPemFile(files.certificate, "certificate", false), ReadPemFile(files.key, "key", true)};
    RequireUsable(credentials, files);
    return credentials;
}

// After the line with the version come a comment, and the authority, the certificate and the key as PEM blocks.
Credentials ReadInvitation(const std::filesystem::path& path)
{
    std::istringstream text(ReadPemFile(path, "invitation", true));
    std::string mark;
    int version = 0;
    if (!(text >> mark >> version) || mark != InvitationMark || version < 1)
        ThrowRuntimeError(
            "'{}' is not an invitation: give the .invite file that the coordinator has written for this site",
            path.string());
    if (version > InvitationVersion)
        ThrowRuntimeError(
            "the invitation '{}' has version {}, but this Lockstep reads only up to version {}: upgrade it",
            path.string(), version, InvitationVersion);
    std::vector<std::string> blocks;
    for (std::string line; std::getline(text >> std::ws, line);)
    {
        if (line.starts_with("-----BEGIN "))
            blocks.emplace_back();
        if (!blocks.empty())
            blocks.back() += line + '\n';
    }
    if (blocks.size() != 3)
        ThrowRuntimeError("the invitation '{}' is damaged or cut short: copy it again", path.string());
    Credentials credentials{blocks[0], blocks[1], blocks[2]};
    RequireUsable(credentials, {path, path, path});
    return credentials;
}

void WriteInvitation(const std::filesystem::path& path, const std::string& site, const Credentials& credentials)
{
    const std::string text =
        fmt::format("{} {}\nThis file admits {} to one job of Lockstep. Keep it secret.\n{}{}{}", InvitationMark,
                    InvitationVersion, site, credentials.authority, credentials.certificate, credentials.key);
    std::string partial = path.parent_path() / ".partial-XXXXXX";
    const int file = mkstemp(partial.data()); // Its mode is 0600 from the start.
    if (file >= 0 && write(file, text.data(), text.size()) == std::ssize(text) && close(file) == 0 &&
        rename(partial.c_str(), path.c_str()) == 0)
        return;
    const int error = errno;
    unlink(partial.c_str());
    ThrowRuntimeError("cannot write the invitation '{}': {}", path.string(), std::strerror(error));
}
} // namespace lockstep::tools
