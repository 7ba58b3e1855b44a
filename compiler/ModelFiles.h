#ifndef MPK_COMPILER_MODELFILES_H
#define MPK_COMPILER_MODELFILES_H

#include <filesystem>
#include <optional>
#include <vector>

namespace mpk {

enum class FileForm { Artifact, Ir, Json, Onnx };

/// By its contents, and by its name where those are damaged.
FileForm formOf(const std::filesystem::path &path, std::string_view bytes);

/// Where the config and the tokenizer of these weights may be. A repository keeps its ONNX files in
/// a folder below those.
std::vector<std::filesystem::path> foldersAround(const std::filesystem::path &weights);

/// The context that a config near an ONNX file gives.
std::optional<int64_t> contextBeside(const std::filesystem::path &model);

/// Where a model and its weights are on disk.
struct ModelPaths {
  /// A config, a graph, an ONNX file, IR or an artifact.
  std::filesystem::path definition;
  std::optional<std::filesystem::path> weights;
  /// The definition is the config of a folder that was named.
  bool isCheckpoint = false;

  /// From a file or a checkpoint's folder.
  static ModelPaths at(const std::filesystem::path &path, bool needsWeights);
  [[noreturn]] void refuseLackOfWeights() const;
};

} // namespace mpk

#endif
