#ifndef MPK_IR_GRAPH_NODES_H
#define MPK_IR_GRAPH_NODES_H

#include <mlir/IR/Builders.h>
#include <mlir/IR/OpDefinition.h>

namespace mpk::graph {

/// An operand or an attribute of an op, as Nodes.td derives it.
struct Field {
  enum class Form {
    Tokens,
    Rows,
    Weight,
    Matrix,
    Stack,
    State,
    Flag,
    Size,
    Positive,
    Activation,
    Frequencies
  };
  enum class Presence { Required, Optional, Fused };

  llvm::StringLiteral key;
  Form form;
  Presence presence;

  bool isOperand() const { return form <= Form::State; }
};

mlir::LogicalResult verifyFields(mlir::Operation *node);

} // namespace mpk::graph

#include "ir/graph/Nodes.h.inc"

#endif
