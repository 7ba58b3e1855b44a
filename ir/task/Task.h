#ifndef MPK_IR_TASK_TASK_H
#define MPK_IR_TASK_TASK_H

#include "ir/graph/Graph.h"

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/OpImplementation.h>

namespace mpk {
struct Buffer;
struct Operator;
struct Target;
namespace quant {
struct Packing;
} // namespace quant
} // namespace mpk

#include "ir/task/TaskDialect.h.inc"
#include "ir/task/TaskEnums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "ir/task/TaskAttributes.h.inc"
#define GET_TYPEDEF_CLASSES
#include "ir/task/TaskTypes.h.inc"
#define GET_OP_CLASSES
#include "ir/task/TaskOps.h.inc"

#endif
