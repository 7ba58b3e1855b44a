#include "compiler/ModelFiles.h"

#include "runtime/artifact/Artifact.h"
#include "runtime/formats/WeightStore.h"
#include "runtime/support/Error.h"

namespace fs = std::filesystem;

namespace mpk {

FileForm formOf(const fs::path &path, std::string_view bytes) {
  if (looksLikeArtifact(bytes))
    return FileForm::Artifact;
  size_t first = bytes.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  std::string_view text = bytes.substr(std::min(first, bytes.size()));
  if (text.starts_with('{') || path.extension() == ".json")
    return FileForm::Json;
  for (std::string_view start : {"module", "\"builtin.module\"", "graph.model", "task.program"})
    if (text.starts_with(start))
      return FileForm::Ir;
  if (path.extension() == ".mpk")
    return FileForm::Artifact;
  return path.extension() == ".mlir" || text.starts_with("//") ? FileForm::Ir : FileForm::Json;
}

ModelPaths ModelPaths::at(const fs::path &path, const std::string &name, bool needsWeights) {
  ModelPaths paths{path, std::nullopt};
  if (fs::is_directory(path)) {
    if (needsWeights || WeightStore::existsIn(path))
      paths.weights = path;
    paths.definition /= "config.json";
    if (!fs::exists(paths.definition))
      throw BadInput("{}: the folder has no config.json, so it is not a checkpoint", name);
  }
  if (paths.definition.extension() == ".safetensors")
    throw BadInput("{}: these are only weights; name their checkpoint's folder, or give them to "
                   "--weights",
                   name);
  if (paths.definition.extension() == ".onnx")
    throw BadInput("{}: this mpkc does not read ONNX; use a checkpoint or a JSON graph", name);
  return paths;
}

} // namespace mpk
