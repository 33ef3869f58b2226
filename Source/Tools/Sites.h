// `lockstep run comm=grpc`: the keys and the launchers of the coordinator and of a site.
#pragma once

#include "Tools/Launch.h"

#include <filesystem>

namespace lockstep::tools
{
/// The keys of `lockstep run` that only comm=grpc has.
inline const Words SiteKeys{"listen", "join",        "invite", "sites",    "invitations",
                            "data",   "certificate", "key",    "authority"};

struct Coordination
{
    std::string listen;
    Words sites; ///< Their names, in the order of their ranks.
    std::filesystem::path invitations;
    Words certificateFiles; ///< The user's certificate, key and authority, or three empty words.
    bool allowsOwnData;
    Seconds timeout;
    Seconds hostTimeout;
    Launch launch; ///< The job's workers, restarts and grace periods.

    /// If set, it is called with the port once the invitations are written. The command runs beside the coordinator,
    /// and its standard error is passed on. If it fails before the job has started, the job ends with status 1. When
    /// the job is over, it gets the line "end STATUS" if it takes messages, and ten seconds to exit.
    std::function<Command(size_t port)> starter{};
};

/// Returns the HOST:PORT of `key`. A host in brackets is an IPv6 address.
std::string AddressFrom(const Keys& keys, const std::string& key, size_t lowestPort);

/// Throws if one of the keys `refused` is given. The message is its name and `reason`.
void RefuseKeys(const Keys& keys, const Words& refused, const char* reason);

/// Reads the coordinator's keys. If `sites` is empty, that key names the sites.
Coordination CoordinationFrom(const Keys& keys, size_t workers, Words sites = {});

std::filesystem::path InvitationOf(const Coordination& coordination, const std::string& site);

/// Coordinates one job, and returns its exit status. Call it inside RunInReaper.
int RunCoordinator(const Coordination& coordination);

/// Runs the coordinator or a site, as the keys say, and returns the job's exit status.
int RunOverGrpc(const Keys& keys);
} // namespace lockstep::tools
