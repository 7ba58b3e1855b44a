#ifndef MPK_COMPILER_DISKCACHE_H
#define MPK_COMPILER_DISKCACHE_H

#include "runtime/artifact/Artifact.h"

#include <filesystem>

namespace mpk {

/// Artifacts that were compiled before, one file each. Entries appear by rename and carry a
/// checksum, so processes share a cache without locks. Whatever goes wrong with it is a miss.
class DiskCache {
public:
  /// What is not given comes from the environment. Nothing if the cap is 0 or there is no home.
  /// Throws BadInput if $MPKC_CACHE_SIZE is not a size.
  static std::optional<DiskCache> open(std::optional<std::filesystem::path> folder = {},
                                       std::optional<int64_t> capBytes = {});

  /// It also covers this build of mpkc, and the compilers that it would load.
  static std::string keyOf(std::string_view graph, const CompileOptions &options);

  std::optional<Artifact> find(const std::string &key) const;
  /// Then drops the entries that were used longest ago, until the rest fit the cap.
  void store(const std::string &key, const Artifact &artifact) const;

private:
  DiskCache(std::filesystem::path folder, int64_t capBytes)
      : folder(std::move(folder)), capBytes(capBytes) {}

  std::filesystem::path entryOf(const std::string &key) const;
  void trim() const;

  std::filesystem::path folder;
  int64_t capBytes;
};

} // namespace mpk

#endif
