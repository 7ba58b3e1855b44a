#ifndef MPK_MODELS_WINDOWS_H
#define MPK_MODELS_WINDOWS_H

#include "models/Config.h"

#include <llvm/ADT/STLFunctionalExtras.h>

namespace mpk::models {

/// The positions that an attention sees, if that is not all of them.
using Window = std::optional<int64_t>;
/// One for each layer.
using Windows = std::vector<Window>;

/// `sliding_window`, unless the family has `use_sliding_window` and that is off.
Window readWindow(const Config &config);

/// `layer_types` says which layers have the window. Without that key, `slides` does.
Windows readMixedWindows(const Config &config, llvm::function_ref<bool(int64_t layer)> slides);
/// All layers but every `period`-th, unless `layer_types` says otherwise.
Windows readPeriodicWindows(const Config &config, int64_t period);
/// The layers from `max_window_layers` on, unless `layer_types` says otherwise.
Windows readUpperWindows(const Config &config);
/// For a family whose layers cannot differ.
Window readUniformWindow(const Config &config);

/// For a family that has none.
void refuseWindows(const Config &config);

} // namespace mpk::models

#endif
