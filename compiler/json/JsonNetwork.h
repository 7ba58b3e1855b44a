// A JSON graph with "inputs": a network. docs/json-graph.md describes it.

#ifndef MPK_COMPILER_JSON_JSONNETWORK_H
#define MPK_COMPILER_JSON_JSONNETWORK_H

#include "compiler/onnx/Import.h"
#include "support/Json.h"

namespace mpk {

bool isJsonNetwork(const JsonValue &json);

/// Unless `weights` is null, it must hold each declared weight. Throws BadInput with the path.
onnx::Source readJsonNetwork(const JsonValue &json, const WeightStore *weights);

/// Every node is a formula. Reading the text gives the same tensors.
std::string writeJsonNetwork(const formula::TensorGraph &tensors);

} // namespace mpk

#endif
