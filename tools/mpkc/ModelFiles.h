#ifndef MPK_TOOLS_MPKC_MODELFILES_H
#define MPK_TOOLS_MPKC_MODELFILES_H

#include "tools/hub/Hub.h"
#include "tools/mpkc/Commands.h"

#include <filesystem>

namespace mpk::cli {

/// Where MODEL and its weights are on disk, after any download.
struct ModelFiles : ModelPaths {
  /// Without `needs.weights`, nothing large is downloaded and `weights` may be empty.
  static ModelFiles locate(const ModelArguments &arguments, HubNeeds needs = {});
};

/// `path` if it is a folder, else the folder that it is in.
std::filesystem::path folderOf(const std::filesystem::path &path);

} // namespace mpk::cli

#endif
