#ifndef MPK_RUNTIME_FORMATS_LEFTOVERS_H
#define MPK_RUNTIME_FORMATS_LEFTOVERS_H

#include <string_view>

namespace mpk {

/// Whether checkpoints store a tensor of this name that has no part in the model's result: a table
/// that follows from the config, or a scale for activations, which mpkc does not round.
bool isLeftover(std::string_view name);

} // namespace mpk

#endif
