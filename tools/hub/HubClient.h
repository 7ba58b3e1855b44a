#ifndef MPK_TOOLS_HUB_HUBCLIENT_H
#define MPK_TOOLS_HUB_HUBCLIENT_H

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace mpk {

/// Some files of one revision of a repository, and the cache that they belong in.
struct HubFiles {
  std::filesystem::path cache;
  std::string id;
  std::string revision;
  std::vector<std::string> names;
};

/// The hub's own client: the program `hf` for the command, and its library for the Python package.
class HubClient {
public:
  virtual ~HubClient() = default;

  /// Why the client cannot be used, if it cannot.
  virtual std::optional<std::string> findObstacle() const { return std::nullopt; }

  /// Returns whether the client reported success, which it may although some files do not exist.
  virtual bool download(const HubFiles &files) const = 0;

  /// What the client knows of a commit without the network, from a list of files that it has kept.
  virtual bool knowsThatNoneExists(const HubFiles &) const { return false; }
  virtual bool knowsThatSomeExist(const HubFiles &) const { return false; }
};

/// Runs `hf` without a shell, and shows a download's progress on standard error. Throws Failure if
/// it could not start or was killed.
class HubProgram final : public HubClient {
public:
  HubProgram();

  std::optional<std::string> findObstacle() const override;
  bool download(const HubFiles &files) const override;
  bool knowsThatNoneExists(const HubFiles &files) const override;
  bool knowsThatSomeExist(const HubFiles &files) const override;

private:
  std::optional<std::filesystem::path> program;
};

/// The variable that forbids the client to use the network, if one does.
std::optional<std::string> hubOfflineVariable();

/// The `hf` program that tools/setup installed for a program in `programFolder`, else the one on
/// PATH.
std::optional<std::filesystem::path> findHubClient(const std::filesystem::path &programFolder);

} // namespace mpk

#endif
