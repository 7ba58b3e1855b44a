#ifndef MPK_RUNTIME_FORMATS_ONNXDIGEST_H
#define MPK_RUNTIME_FORMATS_ONNXDIGEST_H

#include "runtime/formats/Onnx.h"

#include <set>

namespace mpk::onnx {

/// Equal for two models whose outputs are the same function of their inputs and of the tensors that
/// are `bound`, which count by name. Other tensors count by value, and the names and the order of
/// nodes do not count. Artifacts store it, so it must never change.
std::string digestOf(const Model &model, const std::set<std::string> &bound);

} // namespace mpk::onnx

#endif
