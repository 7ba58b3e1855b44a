#ifndef MPK_TOOLS_MPKC_MODELFILES_H
#define MPK_TOOLS_MPKC_MODELFILES_H

#include "tools/mpkc/Commands.h"

#include <filesystem>
#include <map>

namespace mpk::cli {

/// Where MODEL and its weights are on disk, after any download.
struct ModelFiles : ModelPaths {
  /// The other files that compiling reads, by the option that names each.
  std::map<std::string, std::filesystem::path> ofOptions = {};

  /// Without `needsWeights`, nothing large is downloaded and `weights` may be empty.
  static ModelFiles locate(const ModelArguments &arguments, bool needsWeights);

  /// Throws BadInput if writing `output` would fail, or would replace one of these files.
  void checkOutput(const std::filesystem::path &output, bool mayReplaceDefinition = false) const;
};

/// `path` if it is a folder, else the folder that it is in.
std::filesystem::path folderOf(const std::filesystem::path &path);

} // namespace mpk::cli

#endif
