#include "runtime/formats/WeightStore.h"

#include "runtime/formats/Onnx.h"
#include "runtime/formats/OtherFormats.h"
#include "runtime/formats/Safetensors.h"
#include "support/Error.h"
#include "support/Files.h"
#include "support/Json.h"

#include <algorithm>
#include <fmt/format.h>
#include <set>

namespace fs = std::filesystem;

namespace mpk {
namespace {

constexpr std::string_view kFileSuffix = ".safetensors";
constexpr std::string_view kIndexSuffix = ".safetensors.index.json";

/// Broken links are listed too, so that they are reported as what they are.
std::vector<std::string> namesEndingIn(const fs::path &folder, std::string_view suffix) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error))
    if (std::string name = entry->path().filename(); name.ends_with(suffix) && name[0] != '.')
      names.push_back(std::move(name));
  std::ranges::sort(names);
  return names;
}

/// The config's choice and the usual names win, in transformers' order. Any other must be the only
/// candidate.
fs::path chooseInFolder(const fs::path &folder) {
  std::vector<std::string> files = namesEndingIn(folder, kFileSuffix);
  std::vector<std::string> indices = namesEndingIn(folder, kIndexSuffix);
  if (isListed(folder / "adapter_config.json") && isListed(folder / "config.json"))
    throw BadInput(
        "{0}: it has an adapter (LoRA), which mpkc would not apply; merge it with PEFT's "
        "merge_and_unload, or move adapter_config.json away to run the weights as they are",
        folder.string());
  if (std::optional<std::string> named = WeightStore::namedByConfig(folder)) {
    if (!isListed(folder / *named))
      throw BadInput("{}: transformers_weights names {}, which is missing; download it too",
                     (folder / "config.json").string(), quoteJson(*named));
    return folder / *named;
  }
  if (std::ranges::count(files, "model.safetensors"))
    return folder / "model.safetensors";
  if (std::ranges::count(indices, "model.safetensors.index.json"))
    return folder / "model.safetensors.index.json";

  if (files.empty() && indices.empty() && isListed(folder / "model.onnx"))
    return folder / "model.onnx";

  const std::vector<std::string> &candidates = indices.empty() ? files : indices;
  if (candidates.empty()) {
    refuseOtherFormatsIn(folder);
    throw BadInput("{}: found no weights; expected model{} or model{}", folder.string(),
                   kFileSuffix, kIndexSuffix);
  }
  if (indices.empty() && files[0].find("-of-0") != std::string::npos)
    throw BadInput("{}: found the shard {} but no index; download model{} too", folder.string(),
                   files[0], kIndexSuffix);
  if (candidates.size() > 1)
    throw BadInput("{}: cannot choose between {}; name one of them", folder.string(),
                   fmt::join(candidates, ", "));
  return folder / candidates[0];
}

} // namespace

WeightStore WeightStore::open(const fs::path &path) {
  std::error_code ignored;
  bool isFolder = fs::is_directory(path, ignored);
  WeightStore store;
  store.source = path;
  store.chosen = isFolder ? chooseInFolder(path) : path;
  store.folder = isFolder ? path : path.parent_path();
  refuseAdapter(store.chosen);
  if (store.chosen.extension() == ".json")
    store.addShards(store.chosen);
  else
    store.addFile(store.chosen);
  return store;
}

std::optional<std::string> WeightStore::namedByConfig(const fs::path &folder) {
  constexpr std::string_view kKey = "transformers_weights";
  fs::path config = folder / "config.json";
  // The weights of a JSON graph may lie beside a config that mpkc cannot parse.
  if (std::error_code ignored; !fs::is_regular_file(config, ignored) ||
                               MappedFile(config).bytes().find(kKey) == std::string_view::npos)
    return std::nullopt;
  std::optional<JsonValue> named = JsonValue::load(config).find(kKey);
  if (!named)
    return std::nullopt;
  const std::string &name = named->string();
  if (!name.ends_with(kFileSuffix) && !name.ends_with(kIndexSuffix))
    named->refuse(fmt::format("expected a name that ends in {} or {}, found {}", kFileSuffix,
                              kIndexSuffix, named->excerpt()));
  if (!staysInFolder(name))
    named->refuse(fmt::format("{} is not inside the checkpoint's folder; expected a relative name "
                              "without \"..\"",
                              named->excerpt()));
  return fs::path(name).lexically_normal();
}

bool WeightStore::existsIn(const fs::path &folder) {
  if (std::optional<std::string> named = namedByConfig(folder))
    return isListed(folder / *named);
  return !namesEndingIn(folder, kFileSuffix).empty() ||
         !namesEndingIn(folder, kIndexSuffix).empty();
}

const StoredTensor *WeightStore::find(const std::string &name) const {
  auto found = byName.find(name);
  return found == byName.end() ? nullptr : &found->second;
}

void WeightStore::useAliases(Aliases given) {
  aliases = std::move(given);
  byCommonName.clear();
  for (const auto &[name, tensor] : byName)
    byCommonName.emplace(commonName(aliases, name), name);
}

const StoredTensor *WeightStore::bind(const std::string &name) const {
  if (const StoredTensor *tensor = find(name))
    return tensor;
  auto other = byCommonName.find(commonName(aliases, name));
  return other == byCommonName.end() ? nullptr : find(other->second);
}

void WeightStore::require(const std::string &name, ElementType type, const Shape &shape) const {
  std::string wanted = fmt::format("{} [{}]", toString(type), fmt::join(shape, ", "));
  const StoredTensor *tensor = bind(name);
  if (!tensor)
    throw BadInput("{}: there is no tensor '{}'; the model needs it as {}, so compile it with the "
                   "weights that it is to run",
                   source.string(), name, wanted);
  if (tensor->type != type || tensor->shape != shape)
    throw BadInput("{}: '{}' is {} [{}], and the model was compiled for {}; compile it with these "
                   "weights",
                   tensor->file.string(), name,
                   tensor->type ? toString(*tensor->type) : tensor->typeName,
                   fmt::join(tensor->shape, ", "), wanted);
}

void WeightStore::addFile(const fs::path &file) {
  auto mapped = std::make_shared<MappedFile>(file);
  storage.push_back(mapped);
  if (file.extension() != kFileSuffix && onnx::looksLikeOnnx(file, mapped->bytes())) {
    auto parsed = std::make_shared<onnx::Model>(onnx::parseModel(mapped->bytes(), file));
    storage.push_back(parsed);
    byName = parsed->weights();
    model = parsed->graph.nodes.empty() ? nullptr : parsed;
    return;
  }
  std::map<std::string, StoredTensor> added = readSafetensors(mapped->bytes(), file);
  byName.merge(added);
  if (added.empty())
    return;
  const std::string &name = added.begin()->first;
  throw BadInput("{}: the tensor {} is also in {}; the shards come from different saves, so "
                 "download or save the model again",
                 file.string(), quoteJson(name), byName.at(name).file.string());
}

void WeightStore::addShards(const fs::path &index) {
  std::map<std::string, fs::path> shardOf =
      readShardIndex(MappedFile(index).bytes(), index, folder);
  std::set<fs::path> seen;
  for (const auto &[name, shard] : shardOf) {
    if (seen.insert(shard).second) {
      if (!isListed(shard))
        throw BadInput("{}: the shard {} is missing; the download is incomplete, so fetch it again",
                       index.string(), quoteJson(shard.filename().string()));
      addFile(shard);
    }
    const StoredTensor *tensor = find(name);
    if (!tensor || tensor->file != shard)
      throw BadInput("{}: the tensor {} is not in its shard {}; the index comes from another save, "
                     "so download or save the model again",
                     index.string(), quoteJson(name), quoteJson(shard.filename().string()));
  }
}

} // namespace mpk
