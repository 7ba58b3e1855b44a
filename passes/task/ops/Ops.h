#ifndef MPK_PASSES_TASK_OPS_OPS_H
#define MPK_PASSES_TASK_OPS_OPS_H

#include "passes/task/ModelLowering.h"

namespace mpk {

/// How each op that has tasks of its own gets them.
class Lowerings {
public:
  using Lowering = std::function<void(ModelLowering &, mlir::Operation *)>;

  static const Lowerings &all();

  /// Null if the op has none.
  const Lowering *find(mlir::Operation *op) const {
    auto found = byOp.find(op->getName().getTypeID());
    return found == byOp.end() ? nullptr : &found->second;
  }

  template <typename Op>
  void add(void (*lower)(ModelLowering &, Op)) {
    byOp[mlir::TypeID::get<Op>()] = [lower](ModelLowering &lowering, mlir::Operation *op) {
      lower(lowering, mlir::cast<Op>(op));
    };
  }

private:
  llvm::DenseMap<mlir::TypeID, Lowering> byOp;
};

// Each file NAME.cpp of this folder defines addNAMELowerings. The build lists the files.
#define MPK_FILE(Name) void add##Name##Lowerings(Lowerings &lowerings);
#include "passes/task/ops.inc"
#undef MPK_FILE

/// The tiles of a task that only maps the columns of `value`.
std::vector<Range> splitByTrips(const ModelLowering &lowering, mlir::Value value);

} // namespace mpk

#endif
