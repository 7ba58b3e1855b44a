#ifndef MPK_TOOLS_HUB_HUBCACHE_H
#define MPK_TOOLS_HUB_HUBCACHE_H

#include <filesystem>
#include <optional>
#include <string>

namespace mpk {

/// The cache folder that the hub's client would use in this environment.
std::filesystem::path hubCacheFolder();

/// What the cache holds of one commit of a repository, by the layout that the hub publishes for
/// other programs: refs, snapshots and .no_exist.
class Snapshot {
public:
  /// Empty if the cache does not know which commit `revision` is.
  static std::optional<Snapshot> find(const std::filesystem::path &cache, const std::string &id,
                                      const std::string &revision);

  const std::string &commit() const { return hash; }
  std::filesystem::path folder() const { return repository / "snapshots" / hash; }

  bool has(const std::string &file) const;
  /// Whether the file is marked as one that the commit does not have.
  bool isAbsent(const std::string &file) const;
  bool isUnknown(const std::string &file) const { return !has(file) && !isAbsent(file); }
  /// Does nothing if the cache cannot be written.
  void markAbsent(const std::string &file) const;

private:
  Snapshot(std::filesystem::path repository, std::string hash)
      : repository(std::move(repository)), hash(std::move(hash)) {}

  std::filesystem::path repository;
  std::string hash;
};

} // namespace mpk

#endif
