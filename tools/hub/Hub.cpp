#include "tools/hub/Hub.h"

#include "runtime/formats/Onnx.h"
#include "support/Error.h"
#include "support/Files.h"
#include "support/Json.h"
#include "tools/hub/HubCache.h"

#include <algorithm>
#include <cctype>
#include <fmt/format.h>
#include <set>
#include <utility>

namespace fs = std::filesystem;

namespace mpk {
namespace {

using Names = std::vector<std::string>;

constexpr const char *kConfig = "config.json";
constexpr const char *kAdapterConfig = "adapter_config.json";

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

/// When it is a miss that a file is not cached.
enum class Need { Never, IfKnownPublished, UnlessKnownAbsent, Always };

struct Wanted {
  std::string name;
  Need need;
};
using Files = std::vector<Wanted>;

/// The files that `file` names, which the repository must have.
Files namedBy(const fs::path &file, const std::set<std::string> &names, const fs::path &folder) {
  Files files;
  for (const std::string &name : names) {
    std::string path = (folder / name).lexically_normal();
    if (!staysInFolder(name) || !isPlainRelativePath(path))
      throw BadInput("{}: expected the name of a file in the repository, found {}", file.string(),
                     quoteJson(name));
    files.push_back({path, Need::Always});
  }
  return files;
}

Files shardsOf(const fs::path &index) {
  std::set<std::string> shards;
  for (const auto &[tensor, shard] : JsonValue::load(index).at("weight_map").members())
    shards.insert(shard.string());
  return namedBy(index, shards, "");
}

/// Any one of these will do, and the first is preferred.
Names weightFilesOf(const Snapshot &snapshot) {
  if (std::optional<std::string> named = WeightStore::namedByConfig(snapshot.folder()))
    return {namedBy(snapshot.folder() / kConfig, {*named}, "").front().name};
  return {"model.safetensors", "model.safetensors.index.json"};
}

class Resolver {
public:
  Resolver(const HubRequest &request, const std::function<void(std::string_view)> &report,
           const HubClient &client)
      : request(request), report(report), client(client), cache(hubCacheFolder()),
        wantsCheckpoint(request.needs.weights && !request.file),
        mainFile(request.file ? fs::path(*request.file).lexically_normal() : kConfig) {}

  fs::path resolve() const {
    std::optional<Snapshot> snapshot = Snapshot::find(cache, request.id, request.revision);
    if (!snapshot)
      refuseMistypedPath();
    // Without a required file, the branch is asked for again: it may have moved.
    if (!snapshot || !snapshot->has(mainFile) || (wantsCheckpoint && hasNoWeights(*snapshot)))
      snapshot = downloadRevision(snapshot);
    fetch(*snapshot, companions());
    fs::path file = snapshot->folder() / mainFile;
    if (wantsCheckpoint)
      fetchWeights(*snapshot);
    if (isOnnx())
      fetch(*snapshot, namedBy(file, onnx::dataFilesOf(MappedFile(file).bytes(), file),
                               mainFile.parent_path()));
    return request.file ? file : snapshot->folder();
  }

private:
  bool isOnnx() const { return mainFile.extension() == ".onnx"; }

  /// The small files that go with the main one. A model has only some of them.
  Files companions() const {
    Files files;
    auto add = [&](const fs::path &name, bool isNeeded, Need need) {
      files.push_back({name, isNeeded ? need : Need::Never});
    };
    auto addForGeneration = [&](const fs::path &folder, Need usual) {
      add(folder / "generation_config.json", request.needs.stopTokens, usual);
      if (!request.bringsTokenizer)
        return;
      add(folder / "tokenizer.json", request.needs.tokenizer, usual);
      for (const char *name :
           {"tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"})
        add(folder / name, request.needs.tokenizer, Need::IfKnownPublished);
    };
    if (wantsCheckpoint) {
      addForGeneration("", Need::UnlessKnownAbsent);
      add(kAdapterConfig, true, Need::IfKnownPublished);
    }
    // Exporters put these beside the graph, or in the folder above it.
    if (fs::path own = mainFile.parent_path(); isOnnx())
      for (const fs::path &folder : std::set{own, own.parent_path()}) {
        addForGeneration(folder, Need::IfKnownPublished);
        for (const char *name : {kConfig, "genai_config.json"})
          add(folder / name, request.needs.weights, Need::IfKnownPublished);
      }
    return files;
  }

  static bool hasNoWeights(const Snapshot &snapshot) {
    return std::ranges::all_of(weightFilesOf(snapshot),
                               [&](const std::string &name) { return snapshot.isAbsent(name); });
  }

  void fetchWeights(const Snapshot &snapshot) const {
    refuseAdapterIn(snapshot);
    Names names = weightFilesOf(snapshot);
    auto cached = [&] {
      return std::ranges::find_if(names, [&](const auto &name) { return snapshot.has(name); });
    };
    Files choices;
    for (const std::string &name : names)
      choices.push_back({name, Need::UnlessKnownAbsent});
    if (cached() == names.end())
      fetch(snapshot, choices);
    if (cached() == names.end())
      throw BadInput("{}: the repository has no {}; only safetensors weights are read", request.id,
                     fmt::join(names, " or "));
    if (cached()->ends_with(".json"))
      fetch(snapshot, shardsOf(snapshot.folder() / *cached()));
  }

  void refuseAdapterIn(const Snapshot &snapshot) const {
    if (snapshot.has(kAdapterConfig))
      throw BadInput(
          "{}: the repository has an adapter (LoRA), which mpkc would not apply; merge "
          "it with PEFT's merge_and_unload, and use the folder that save_pretrained writes",
          request.id);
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

  Snapshot downloadRevision(const std::optional<Snapshot> &old) const {
    if (std::optional<std::string> obstacle = findObstacle()) {
      if (old)
        refuseMiss(*old, old->has(mainFile) ? weightFilesOf(*old) : Names{mainFile}, *obstacle);
      throw BadInput(
          "{}: no such file or folder, nor is revision {} of it in the hub cache {}, and {}",
          request.id, request.revision, cache.string(), *obstacle);
    }
    bool succeeded = download({mainFile}, request.revision);
    std::optional<Snapshot> snapshot = Snapshot::find(cache, request.id, request.revision);
    if (snapshot && snapshot->isAbsent(mainFile)) {
      if (!request.file) {
        fetch(*snapshot, {{kAdapterConfig, Need::Never}});
        refuseAdapterIn(*snapshot);
      }
      throw BadInput("{}: the repository has no {} at revision {}", request.id, mainFile.string(),
                     request.revision);
    }
    std::error_code ignored;
    if (!snapshot || !fs::exists(snapshot->folder(), ignored))
      throw BadInput("{}: no such file or folder, and the hub did not give {} at revision {} of a "
                     "model by that name; check the spelling and the network, and for a private or "
                     "gated model set HF_TOKEN",
                     request.id, mainFile.string(), request.revision);
    if (!succeeded || !snapshot->has(mainFile))
      failDownload();
    return *snapshot;
  }

  /// By commit, since the branch may move on from the files that named these.
  void fetch(const Snapshot &snapshot, const Files &files) const {
    auto unknown = [&](std::optional<Need> only = std::nullopt) {
      HubFiles result{cache, request.id, snapshot.commit(), {}};
      for (const auto &[name, need] : files)
        if (snapshot.isUnknown(name) && need == only.value_or(need))
          result.names.push_back(name);
      return result;
    };
    std::optional<std::string> obstacle = findObstacle();
    bool succeeded = false;
    if (!obstacle) {
      // After `hf download ID`, the client can tell without the network that nothing is missing.
      succeeded = unknown().names.empty() || (!isAnnounced && ruleOut(snapshot, unknown()));
      if (!succeeded && download(unknown().names, snapshot.commit())) {
        succeeded = true;
        ruleOut(snapshot, unknown());
      }
    }
    for (const auto &[name, need] : files)
      if (need == Need::Always && snapshot.isAbsent(name))
        throw BadInput("{}: the model needs {}, which the repository does not have", request.id,
                       name);

    auto miss = [&](const Names &names, std::string_view howMany = "") {
      if (!obstacle)
        failDownload();
      refuseMiss(snapshot, names, *obstacle, howMany);
    };
    if (Names lacking = unknown(Need::Always).names; !lacking.empty())
      miss(lacking);
    // An older client keeps no list of a commit's files, so its success must do.
    if (succeeded)
      return;
    if (HubFiles usual = unknown(Need::UnlessKnownAbsent); !ruleOut(snapshot, usual))
      miss(usual.names);
    if (HubFiles rare = unknown(Need::IfKnownPublished);
        !ruleOut(snapshot, rare) && client.knowsThatSomeExist(rare))
      miss(rare.names, rare.names.size() > 1 ? "at least one of " : "");
    if (!obstacle && !unknown().names.empty())
      report(fmt::format("going on with what the cache has of {}", request.id));
  }

  /// Whether the commit is known to have none of the files. They are then marked as absent, so that
  /// the next run is a hit.
  bool ruleOut(const Snapshot &snapshot, const HubFiles &files) const {
    if (!files.names.empty() && !client.knowsThatNoneExists(files))
      return false;
    for (const std::string &name : files.names)
      snapshot.markAbsent(name);
    return true;
  }

  /// Why nothing can be downloaded.
  std::optional<std::string> findObstacle() const {
    if (std::optional<std::string> variable = hubOfflineVariable())
      return *variable + " forbids a download";
    return client.findObstacle();
  }

  bool download(Names files, const std::string &revision) const {
    if (!std::exchange(isAnnounced, true))
      report(fmt::format("downloading {} into {}", request.id, cache.string()));
    return client.download({cache, request.id, revision, std::move(files)});
  }

  [[noreturn]] void refuseMiss(const Snapshot &snapshot, const Names &files,
                               const std::string &obstacle, std::string_view howMany = "") const {
    throw BadInput("{}: the snapshot {} lacks {}{}, and {}", request.id, snapshot.folder().string(),
                   howMany, fmt::join(files, ", "), obstacle);
  }

  [[noreturn]] void failDownload() const {
    throw Failure("{}: the download did not finish; run the command again to continue it",
                  request.id);
  }

  const HubRequest &request;
  const std::function<void(std::string_view)> &report;
  const HubClient &client;
  fs::path cache;
  bool wantsCheckpoint;
  fs::path mainFile;
  mutable bool isAnnounced = false;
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
                         const std::function<void(std::string_view)> &report,
                         const HubClient &client) {
  checkRequest(request);
  return Resolver(request, report, client).resolve();
}

} // namespace mpk
