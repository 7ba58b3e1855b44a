#include "tools/hub/Hub.h"

#include "runtime/support/Error.h"
#include "runtime/support/Files.h"
#include "runtime/support/Json.h"
#include "tools/hub/HubCache.h"
#include "tools/hub/HubClient.h"

#include <algorithm>
#include <cctype>
#include <fmt/format.h>
#include <set>

namespace fs = std::filesystem;

namespace mpk {
namespace {

using Names = std::vector<std::string>;

constexpr const char *kConfig = "config.json";
constexpr const char *kGenerationConfig = "generation_config.json";
constexpr const char *kTokenizer = "tokenizer.json";
constexpr const char *kWeights = "model.safetensors";
constexpr const char *kShardIndex = "model.safetensors.index.json";

/// The hub's rule for an owner or a repository.
bool isHubName(std::string_view name) {
  auto isWord = [](unsigned char c) { return std::isalnum(c) || c == '_'; };
  return !name.empty() && name.size() <= 96 && isWord(name.front()) && isWord(name.back()) &&
         std::ranges::all_of(name, [&](char c) { return isWord(c) || c == '-' || c == '.'; }) &&
         name.find("--") == name.npos && name.find("..") == name.npos;
}

/// Such a name stays inside the cache, and the client takes it for neither an option nor a pattern.
bool isPlainRelativePath(const std::string &name) {
  fs::path path = name;
  return path.has_filename() && path.is_relative() && name[0] != '-' &&
         name.find_first_of(std::string_view("*?[\0", 4)) == std::string::npos &&
         std::ranges::none_of(path, [](const fs::path &part) { return part == ".."; });
}

void checkRequest(const HubRequest &request) {
  if (!looksLikeHubId(request.id))
    throw BadInput("{}: not a hub id, which has the form owner/name", request.id);
  if (!isPlainRelativePath(request.revision))
    throw BadInput("{}: expected a branch, a tag or a commit as the revision, found {}", request.id,
                   quoteJson(request.revision));
  if (request.file && !isPlainRelativePath(*request.file))
    throw BadInput("{}: expected the path of one file inside the repository, found {}", request.id,
                   quoteJson(*request.file));
}

Names missingShards(const Snapshot &snapshot) {
  if (snapshot.has(kWeights) || !snapshot.has(kShardIndex))
    return {};
  std::set<std::string> missing;
  JsonValue index = JsonValue::load(snapshot.folder() / kShardIndex);
  for (const auto &[tensor, shard] : index.at("weight_map").members()) {
    if (!isPlainRelativePath(shard.string()))
      shard.refuse(fmt::format("expected a file of the checkpoint, found {}", shard.excerpt()));
    if (!snapshot.has(shard.string()))
      missing.insert(shard.string());
  }
  return {missing.begin(), missing.end()};
}

class Resolver {
public:
  Resolver(const HubRequest &request, const std::function<void(std::string_view)> &report)
      : request(request), report(report), cache(hubCacheFolder()),
        wantsCheckpoint(request.needsWeights && !request.file),
        mainFile(request.file.value_or(kConfig)) {}

  fs::path resolve() {
    std::optional<Snapshot> snapshot = Snapshot::find(cache, request.id, request.revision);
    if (!snapshot)
      refuseMistypedPath();
    if (!snapshot || !isSettled(*snapshot))
      snapshot = downloadNamedFiles();
    if (wantsCheckpoint)
      downloadShards(*snapshot);
    return request.file ? snapshot->folder() / *request.file : snapshot->folder();
  }

private:
  /// The files whose names are known before any has been read. A checkpoint has only some of them.
  Names namedFiles() const {
    if (wantsCheckpoint)
      return {kConfig, kGenerationConfig, kTokenizer, kWeights, kShardIndex};
    if (!isOnnx())
      return {mainFile};
    // The two names that exporters give external data, and what generation needs.
    return {mainFile,
            mainFile + "_data",
            mainFile + ".data",
            kConfig,
            kGenerationConfig,
            kTokenizer,
            fs::path(mainFile).replace_filename("genai_config.json")};
  }

  bool isOnnx() const { return mainFile.ends_with(".onnx"); }

  static bool hasWeightsOrIndex(const Snapshot &snapshot) {
    return snapshot.has(kWeights) || snapshot.has(kShardIndex);
  }

  /// Files that have not been downloaded, though the repository may have them.
  Names unsettledFiles(const Snapshot &snapshot) const {
    Names files = namedFiles();
    std::erase_if(files, [&](const std::string &file) {
      bool isWeights = wantsCheckpoint && (file == kWeights || file == kShardIndex);
      return (isWeights ? hasWeightsOrIndex(snapshot) : snapshot.has(file)) ||
             snapshot.isKnownAbsent(file);
    });
    return files;
  }

  bool hasRequiredFiles(const Snapshot &snapshot) const {
    return snapshot.has(mainFile) && (!wantsCheckpoint || hasWeightsOrIndex(snapshot));
  }

  /// A snapshot that is known to lack a required file is asked for again: the branch may have
  /// moved.
  bool isSettled(const Snapshot &snapshot) const {
    return hasRequiredFiles(snapshot) &&
           (unsettledFiles(snapshot).empty() || (isOnnx() && hubOfflineVariable()));
  }

  /// `models/lama` is far more often a slip than a repository, and should not go to the network.
  void refuseMistypedPath() const {
    fs::path owner = fs::path(request.id).parent_path();
    std::error_code ignored;
    if (fs::is_directory(owner, ignored))
      throw BadInput("{}: no such file or folder in {}/; if it is a hub id, run from a folder that "
                     "has no {}",
                     request.id, owner.string(), owner.string());
  }

  Snapshot downloadNamedFiles() const {
    bool succeeded = download(namedFiles(), request.revision);
    std::optional<Snapshot> snapshot = Snapshot::find(cache, request.id, request.revision);
    if (snapshot && snapshot->isKnownAbsent(mainFile))
      throw BadInput("{}: the repository has no {} at revision {}", request.id, mainFile,
                     request.revision);
    std::error_code ignored;
    if (!snapshot || !fs::exists(snapshot->folder(), ignored))
      throw BadInput("{}: no such file or folder, and the hub did not give revision {} of a model "
                     "by that name; check the spelling and the network, and for a private or gated "
                     "model set HF_TOKEN",
                     request.id, request.revision);
    if (!succeeded || !snapshot->has(mainFile))
      failDownload();
    if (!hasRequiredFiles(*snapshot))
      throw BadInput("{}: the repository has neither {} nor {}; only safetensors weights are read",
                     request.id, kWeights, kShardIndex);
    return *snapshot;
  }

  /// By commit, since the branch may move on from the index that names the shards.
  void downloadShards(const Snapshot &snapshot) const {
    Names shards = missingShards(snapshot);
    if (!shards.empty() &&
        !(download(shards, snapshot.commit()) && missingShards(snapshot).empty()))
      failDownload();
  }

  bool download(const Names &files, const std::string &revision) const {
    if (std::optional<std::string> variable = hubOfflineVariable())
      throw BadInput("{}, and {} forbids a download", describeMiss(), *variable);
    std::optional<fs::path> client = findHubClient(executableFolder());
    if (!client)
      throw BadInput("{}, and the hub's client `hf` is not on PATH; run "
                     "`pip install huggingface_hub`, or name a checkpoint's folder",
                     describeMiss());
    report(fmt::format("downloading {} into {}", request.id, cache.string()));
    Names arguments = {"download", request.id};
    arguments.insert(arguments.end(), files.begin(), files.end());
    arguments.insert(arguments.end(), {"--revision", revision, "--cache-dir", cache.string()});
    return runHubClient(*client, std::move(arguments));
  }

  std::string describeMiss() const {
    std::optional<Snapshot> snapshot = Snapshot::find(cache, request.id, request.revision);
    if (!snapshot)
      return fmt::format("{}: no such file or folder, nor is revision {} of it in the hub cache {}",
                         request.id, request.revision, cache.string());
    Names files = unsettledFiles(*snapshot);
    if (wantsCheckpoint)
      std::ranges::move(missingShards(*snapshot), std::back_inserter(files));
    if (files.empty())
      files = {snapshot->has(mainFile) ? kWeights : mainFile};
    return fmt::format("{}: the snapshot {} lacks {}", request.id, snapshot->folder().string(),
                       fmt::join(files, ", "));
  }

  [[noreturn]] void failDownload() const {
    throw Failure("{}: the download did not finish; run the command again to continue it",
                  request.id);
  }

  const HubRequest &request;
  const std::function<void(std::string_view)> &report;
  fs::path cache;
  bool wantsCheckpoint;
  std::string mainFile;
};

} // namespace

bool looksLikeHubId(std::string_view text) {
  for (std::string_view suffix :
       {".bin", ".gguf", ".json", ".mlir", ".mpk", ".onnx", ".pt", ".pth", ".safetensors"})
    if (text.ends_with(suffix))
      return false;
  size_t slash = text.find('/');
  return isHubName(text.substr(0, slash)) &&
         (slash == std::string_view::npos || isHubName(text.substr(slash + 1)));
}

fs::path resolveHubModel(const HubRequest &request,
                         const std::function<void(std::string_view)> &report) {
  checkRequest(request);
  return Resolver(request, report).resolve();
}

} // namespace mpk
