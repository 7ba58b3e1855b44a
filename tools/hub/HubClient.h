#ifndef MPK_TOOLS_HUB_HUBCLIENT_H
#define MPK_TOOLS_HUB_HUBCLIENT_H

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace mpk {

/// The variable that forbids the client to use the network, if one does.
std::optional<std::string> hubOfflineVariable();

/// The `hf` program that tools/setup installed for a program in `programFolder`, else the one on
/// PATH.
std::optional<std::filesystem::path> findHubClient(const std::filesystem::path &programFolder);

/// Runs the client without a shell, with all of its output on standard error. Returns whether it
/// reported success; throws Failure if it could not start or was killed.
bool runHubClient(const std::filesystem::path &client, std::vector<std::string> arguments);

} // namespace mpk

#endif
