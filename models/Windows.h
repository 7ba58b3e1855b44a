#ifndef MPK_MODELS_WINDOWS_H
#define MPK_MODELS_WINDOWS_H

#include "models/Config.h"

#include <llvm/ADT/STLFunctionalExtras.h>

namespace mpk::models {

/// For each layer, the positions that its attention sees, if that is not all of them.
using Windows = std::vector<std::optional<int64_t>>;

/// `sliding_window`, unless the family has `use_sliding_window` and that is off.
std::optional<int64_t> readWindow(const Config &config);

/// `layer_types` says which layers have the window. Without that key, `slides` does.
Windows readMixedWindows(const Config &config, llvm::function_ref<bool(int64_t layer)> slides);
/// The layers from `max_window_layers` on, unless `layer_types` says otherwise.
Windows readUpperWindows(const Config &config);
/// For a family whose layers cannot differ.
Windows readUniformWindows(const Config &config);

/// For a family that has none.
void refuseWindows(const Config &config);

} // namespace mpk::models

#endif
