// The certificates by which the coordinator and the sites prove who they are, and the files that hold them.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace lockstep::tools
{
/// The name in a certificate that the coordinator makes for itself. It is no host's name, so any route to it will do.
constexpr const char* CoordinatorName = "lockstep-coordinator";

/// All three are in PEM format.
struct Credentials
{
    std::string authority; ///< The certificates that may have signed that of the other end.
    std::string certificate;
    std::string key;
};

/// The user's own files.
struct CredentialFiles
{
    std::filesystem::path certificate;
    std::filesystem::path key;
    std::filesystem::path authority;
};

struct IssuedCredentials
{
    Credentials coordinator;
    std::map<std::string, Credentials> sites;
};

/// Makes an authority for one job, has it sign all certificates, and forgets its key. A site's certificate is good
/// only for a client, so a site cannot pose as the coordinator.
IssuedCredentials IssueCredentials(const std::vector<std::string>& sites);

/// These throw if a file is not what it should be, or if others than its owner may read the key.
Credentials ReadCredentials(const CredentialFiles& files);
Credentials ReadInvitation(const std::filesystem::path& path);

/// Replaces the file with one that only its owner can read.
void WriteInvitation(const std::filesystem::path& path, const std::string& site, const Credentials& credentials);

/// Returns 128 random bits as text.
std::string RandomToken();
} // namespace lockstep::tools
