#include "ir/graph/Nodes.h"

#include "ir/graph/Expectations.h"

using mpk::graph::Field;

#include "ir/graph/Nodes.cpp.inc"

mlir::LogicalResult mpk::graph::verifyFields(mlir::Operation *node) {
  for (const Field &field : llvm::cast<NodeOpInterface>(node).getFields())
    if (field.form == Field::Form::Positive &&
        failed(expectPositive(node, field.key, node->getAttrOfType<mlir::FloatAttr>(field.key))))
      return mlir::failure();
  return mlir::success();
}
