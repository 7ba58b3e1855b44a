#include "compiler/DiskCache.h"

#include "compiler/BuildId.h"
#include "compiler/codegen/NvrtcLibrary.h"
#include "compiler/codegen/NvvmLibraries.h"
#include "support/Error.h"
#include "support/Files.h"
#include "support/Sizes.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace mpk {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kDefaultCapBytes = 1 << 30;
constexpr std::string_view kSuffix = ".kernel";
constexpr size_t kKeyDigits = 32;
/// A temporary file of this age has lost its writer.
constexpr auto kLongestWrite = std::chrono::minutes(10);

std::optional<std::string> variable(const char *name) {
  const char *value = std::getenv(name);
  return value && *value ? std::optional<std::string>(value) : std::nullopt;
}

std::optional<fs::path> defaultFolder() {
  if (auto folder = variable("MPKC_CACHE_DIR"))
    return *folder;
  if (auto caches = variable("XDG_CACHE_HOME"))
    return fs::path(*caches) / "mpkc";
  if (auto home = variable("HOME"))
    return fs::path(*home) / ".cache/mpkc";
  return std::nullopt;
}

int64_t defaultCapBytes() {
  std::optional<std::string> size = variable("MPKC_CACHE_SIZE");
  return size ? parseBytes("$MPKC_CACHE_SIZE", *size) : kDefaultCapBytes;
}

/// The folder may be one that the user keeps other files in.
bool isEntry(std::string_view name) {
  return name.find_first_not_of("0123456789abcdef") == kKeyDigits &&
         name.substr(kKeyDigits) == kSuffix;
}

} // namespace

std::optional<DiskCache> DiskCache::open(std::optional<fs::path> folder,
                                         std::optional<int64_t> capBytes) {
  if (!folder)
    folder = defaultFolder();
  int64_t cap = capBytes ? *capBytes : defaultCapBytes();
  if (!folder || cap <= 0 || buildId().empty())
    return std::nullopt;
  return DiskCache(*folder, cap);
}

std::string DiskCache::keyOf(std::string_view graph, const CompileOptions &options) {
  std::string all = fmt::format("{}\n{}\n{}\n{}", buildId(), NvrtcLibrary::get().description,
                                toJson(options).dump(), graph);
  if (graph.find(R"("nvvm")") != std::string_view::npos)
    all += NvvmLibraries::get().versions;
  XXH128_hash_t hash = XXH3_128bits(all.data(), all.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

fs::path DiskCache::entryOf(const std::string &key) const {
  return folder / fmt::format("{}{}", key, kSuffix);
}

std::optional<Artifact> DiskCache::find(const std::string &key) const {
  fs::path entry = entryOf(key);
  try {
    std::string bytes = readFile(entry);
    // The key comes first, so that an entry under another's name is a miss.
    if (!bytes.starts_with(key))
      return std::nullopt;
    StoredArtifact stored = decodeArtifact(std::string_view(bytes).substr(key.size()), entry);
    std::error_code ignored;
    fs::last_write_time(entry, fs::file_time_type::clock::now(), ignored);
    return std::move(stored.runnable);
  } catch (const Error &) {
    return std::nullopt;
  }
}

void DiskCache::store(const std::string &key, const Artifact &artifact) const {
  try {
    fs::create_directories(folder);
    writeFile(entryOf(key), key + encodeArtifact(artifact));
    trim();
  } catch (const std::runtime_error &) {
    return;
  }
}

void DiskCache::trim() const {
  std::vector<std::tuple<fs::file_time_type, int64_t, fs::path>> entries;
  int64_t total = 0;
  // Other processes remove files meanwhile.
  std::error_code gone;
  for (const fs::directory_entry &file : fs::directory_iterator(folder)) {
    std::string name = file.path().filename();
    fs::file_time_type used = file.last_write_time(gone);
    auto bytes = static_cast<int64_t>(gone ? 0 : file.file_size(gone));
    if (gone)
      continue;
    if (isTemporaryName(name) && fs::file_time_type::clock::now() - used > kLongestWrite)
      fs::remove(file, gone);
    if (isEntry(name)) {
      entries.emplace_back(used, bytes, file.path());
      total += bytes;
    }
  }
  std::ranges::sort(entries);
  for (const auto &[used, bytes, path] : entries) {
    if (total <= capBytes)
      break;
    fs::remove(path, gone);
    total -= bytes;
  }
}

} // namespace mpk
