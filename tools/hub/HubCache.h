#ifndef MPK_TOOLS_HUB_HUBCACHE_H
#define MPK_TOOLS_HUB_HUBCACHE_H

#include <filesystem>
#include <optional>
#include <string>

namespace mpk {

/// The cache folder that the hub's client would use in this environment.
std::filesystem::path hubCacheFolder();

/// What the cache holds of one commit of a repository. Only the client writes there.
class Snapshot {
public:
  /// Empty if the cache does not know which commit `revision` is.
  static std::optional<Snapshot> find(const std::filesystem::path &cache, const std::string &id,
                                      const std::string &revision);

  const std::string &commit() const { return hash; }
  std::filesystem::path folder() const { return repository / "snapshots" / hash; }

  bool has(const std::string &file) const;
  /// Whether the commit has the file, cached or not. Empty if the client has not recorded it.
  std::optional<bool> isPublished(const std::string &file) const;

private:
  Snapshot(std::filesystem::path repository, std::string hash)
      : repository(std::move(repository)), hash(std::move(hash)) {}

  std::filesystem::path repository;
  std::string hash;
};

} // namespace mpk

#endif
