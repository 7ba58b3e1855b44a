// The compile options as attributes of a task.program, each under its name.

#ifndef MPK_PASSES_TASK_OPTIONATTRIBUTES_H
#define MPK_PASSES_TASK_OPTIONATTRIBUTES_H

#include "runtime/program/CompileOptions.h"

#include <mlir/IR/Builders.h>

namespace mpk {

/// Those that the op requires, and those that differ from their defaults.
mlir::NamedAttrList attributesOf(mlir::Builder &builder, const CompileOptions &options);

/// Throws BadInput for an attribute that its option cannot take.
CompileOptions optionsOf(mlir::Operation *program);

} // namespace mpk

#endif
