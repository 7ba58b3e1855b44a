#ifndef MPK_COMPILER_MODELFILES_H
#define MPK_COMPILER_MODELFILES_H

#include <filesystem>
#include <optional>

namespace mpk {

enum class FileForm { Artifact, Ir, Json };

/// By its contents, and by its name where those are damaged.
FileForm formOf(const std::filesystem::path &path, std::string_view bytes);

/// Where a model and its weights are on disk.
struct ModelPaths {
  /// A config, a graph, IR or an artifact.
  std::filesystem::path definition;
  std::optional<std::filesystem::path> weights;

  /// From a file or a checkpoint's folder, which messages call `name`.
  static ModelPaths at(const std::filesystem::path &path, const std::string &name,
                       bool needsWeights);
};

} // namespace mpk

#endif
