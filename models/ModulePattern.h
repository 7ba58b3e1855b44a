#ifndef MPK_MODELS_MODULEPATTERN_H
#define MPK_MODELS_MODULEPATTERN_H

#include "support/Json.h"

#include <functional>

namespace mpk::models {

/// Chooses modules by name. Each method of quantisation has its own way of spelling that.
using Pattern = std::function<bool(const std::string &module)>;

/// Matches at the start of a name, as Python's re.match does. Both this and the pattern throw
/// BadInput with `place`, the pattern if it backtracks too much.
Pattern readRegex(const std::string &text, const JsonValue &place);

} // namespace mpk::models

#endif
