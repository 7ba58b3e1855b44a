#ifndef MPK_IR_GRAPH_GRAPH_H
#define MPK_IR_GRAPH_GRAPH_H

#include <cmath>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/OpImplementation.h>

#include "ir/graph/Nodes.h"

namespace mpk::quant {
struct StoredFormat;
} // namespace mpk::quant

#include "ir/graph/GraphDialect.h.inc"
#include "ir/graph/GraphEnums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "ir/graph/GraphAttributes.h.inc"
#define GET_TYPEDEF_CLASSES
#include "ir/graph/GraphTypes.h.inc"
#define GET_OP_CLASSES
#include "ir/graph/GraphOps.h.inc"

namespace mpk::graph {

/// The largest dimension and context, so that an index within a step's rows fits 32 bits.
constexpr int64_t kMaxExtent = 1 << 24;
constexpr int64_t kMaxHeadSize = 256;
constexpr int64_t kMaxExperts = 512;
constexpr int64_t kMaxTopK = 16;
/// Beside the logits.
constexpr size_t kMaxNamedOutputs = 16;
/// Of a custom op's inputs, and of its weights.
constexpr size_t kMaxCustomOperands = 4;

inline mlir::RankedTensorType tensorTypeOf(mlir::Value value) {
  return mlir::cast<mlir::RankedTensorType>(value.getType());
}

/// The last dimension of an activation or a weight.
inline int64_t widthOf(mlir::Value value) { return tensorTypeOf(value).getShape().back(); }

inline mlir::Type rowsOf(mlir::Builder &builder, int64_t width) {
  return mlir::RankedTensorType::get({mlir::ShapedType::kDynamic, width}, builder.getF32Type());
}

/// Of attention's scores.
inline float usualScale(int64_t headSize) { return 1 / std::sqrt(headSize); }

/// Whether it is an activation of a decoder.
inline bool hasRows(mlir::Value value) { return !tensorTypeOf(value).hasStaticShape(); }

/// Of a head's dimensions, those that rotary rotates.
inline int64_t rotatedDimensions(FrequenciesAttr frequencies, int64_t headSize) {
  return frequencies.getDimensions() ? frequencies.getDimensions().getInt() : headSize;
}

/// On a linalg op, it names the op's operator or weight.
constexpr llvm::StringLiteral kNameAttribute = "graph.name";

/// A linalg op that computes a tensor of the graph.
bool isGeneric(mlir::Operation *op);
/// An op that only gives a linalg op its shape or its first value.
bool isScaffolding(mlir::Operation *op);
/// Its operands, and what its body reads of other ops.
llvm::SmallVector<mlir::Value> valuesUsedBy(mlir::Operation *op);
/// That of a weight, an input or a linalg op, or else its kind.
llvm::StringRef nameOf(mlir::Operation *op);

} // namespace mpk::graph

#endif
