#ifndef MPK_TEST_EVALUATOR_RANDOMGRAPH_H
#define MPK_TEST_EVALUATOR_RANDOMGRAPH_H

#include "ir/graph/Graph.h"

#include <filesystem>
#include <mlir/IR/BuiltinOps.h>

namespace mpk::test {

constexpr int64_t kRandomGraphContext = 256;

/// A small, valid, unfused model with odd sizes and mixed weight types, whose ops are arranged in
/// ways that fuse and ways that do not. Every rotary fuses. There are as many logits as tokens.
mlir::OwningOpRef<mlir::ModuleOp> makeRandomGraph(mlir::MLIRContext &context, uint64_t seed);

/// `count` tokens that every embedding of `model` has.
std::vector<int32_t> makeRandomTokens(graph::ModelOp model, size_t count, uint64_t seed);

/// Writes a safetensors file for any model, with weights that keep activations near 1.
void writeRandomWeights(graph::ModelOp model, uint64_t seed, const std::filesystem::path &file);

} // namespace mpk::test

#endif
