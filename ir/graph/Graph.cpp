#include "ir/graph/Graph.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Linalg/IR/Linalg.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/IR/DialectImplementation.h>

#include "ir/graph/GraphDialect.cpp.inc"
#include "ir/graph/GraphEnums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "ir/graph/GraphAttributes.cpp.inc"
#define GET_OP_CLASSES
#include "ir/graph/GraphOps.cpp.inc"

void mpk::graph::GraphDialect::initialize() {
  addAttributes<FrequenciesAttr, FunctionAttr, ReadsAttr>();
  addOperations<
#define GET_OP_LIST
#include "ir/graph/GraphOps.cpp.inc"
      >();
}
