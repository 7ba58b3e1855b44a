#ifndef MPK_IR_GRAPH_ELEMENTTYPES_H
#define MPK_IR_GRAPH_ELEMENTTYPES_H

#include "runtime/formats/ElementType.h"

#include <mlir/IR/Types.h>

namespace mpk::graph {

mlir::Type typeOf(mlir::MLIRContext *context, ElementType type);
/// Signless integers are signed, i1 is bool and index is i64.
std::optional<ElementType> elementTypeOf(mlir::Type type);

} // namespace mpk::graph

#endif
