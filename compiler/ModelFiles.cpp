#include "compiler/ModelFiles.h"

#include "runtime/artifact/Artifact.h"
#include "runtime/formats/Onnx.h"
#include "runtime/formats/OtherFormats.h"
#include "support/Error.h"
#include "support/Files.h"
#include "support/Json.h"

namespace fs = std::filesystem;

namespace mpk {

FileForm formOf(const fs::path &path, std::string_view bytes) {
  if (looksLikeArtifact(bytes))
    return FileForm::Artifact;
  if (onnx::looksLikeOnnx(path, bytes))
    return FileForm::Onnx;
  size_t first = bytes.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  std::string_view text = bytes.substr(std::min(first, bytes.size()));
  if (text.starts_with('{') || path.extension() == ".json")
    return FileForm::Json;
  for (std::string_view start :
       {"module", "\"builtin.module\"", "graph.model", "graph.network", "#map", "task.program"})
    if (text.starts_with(start))
      return FileForm::Ir;
  if (path.extension() == ".mpk")
    return FileForm::Artifact;
  return path.extension() == ".mlir" || text.starts_with("//") ? FileForm::Ir : FileForm::Json;
}

std::vector<fs::path> foldersAround(const fs::path &weights) {
  if (fs::is_directory(weights))
    return {weights};
  fs::path folder = weights.has_parent_path() ? weights.parent_path() : ".";
  if (folder.filename() == "onnx")
    return {folder, folder.has_parent_path() ? folder.parent_path() : "."};
  return {folder};
}

std::optional<int64_t> contextBeside(const fs::path &model) {
  for (const fs::path &folder : foldersAround(model))
    for (const char *name : {"genai_config.json", "config.json"}) {
      if (!isListed(folder / name))
        continue;
      JsonValue config = JsonValue::load(folder / name);
      if (std::optional<JsonValue> nested = config.find("model"); nested && nested->isObject())
        config = *nested;
      for (const char *key : {"context_length", "max_position_embeddings", "n_positions"})
        if (std::optional<JsonValue> length = config.find(key))
          return length->integer(1);
    }
  return std::nullopt;
}

ModelPaths ModelPaths::at(const fs::path &path, bool needsWeights) {
  std::string name = path.string();
  ModelPaths paths{path, std::nullopt};
  if (fs::is_directory(path) && !WeightStore::existsIn(path) && isListed(path / "model.onnx")) {
    paths.definition /= "model.onnx";
  } else if (fs::is_directory(path)) {
    if (needsWeights || WeightStore::existsIn(path))
      paths.weights = path;
    paths.definition /= "config.json";
    paths.isCheckpoint = true;
    if (!isListed(paths.definition)) {
      refuseOtherFormatsIn(path);
      if (fs::is_directory(path / "snapshots"))
        throw BadInput("{}: this is a repository of the hub's cache; name the model by its id, or "
                       "a folder in snapshots/",
                       name);
      throw BadInput("{}: the folder has no config.json, so it is not a checkpoint", name);
    }
  }
  refuseAdapter(paths.definition);
  if (paths.definition.extension() == ".safetensors")
    throw BadInput("{}: these are only weights; name their checkpoint's folder, or give them to "
                   "--weights",
                   name);
  MappedFile file(paths.definition);
  refuseOtherFormat(file.bytes(), paths.definition);
  if (onnx::looksLikeOnnx(paths.definition, file.bytes()))
    paths.weights = paths.definition;
  return paths;
}

void ModelPaths::refuseLackOfWeights() const {
  throw BadInput("{}: it holds no weights; name their folder or file with --weights",
                 definition.string());
}

} // namespace mpk
