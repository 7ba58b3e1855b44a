#ifndef MPK_COMPILER_ONNX_EXPANSION_H
#define MPK_COMPILER_ONNX_EXPANSION_H

#include "runtime/formats/Onnx.h"

namespace mpk::onnx {

/// Throws BadInput if the graph would be too large or too deep with its functions expanded. It can
/// double at each level of calls, so this counts and expands nothing.
void checkExpansion(const Model &model, const std::string &origin);

} // namespace mpk::onnx

#endif
