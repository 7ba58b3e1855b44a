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
  const Lowering *find(mlir::Operation *op, bool isPrompt) const {
    mlir::TypeID id = op->getName().getTypeID();
    const Table &table = isPrompt && forPrompts.contains(id) ? forPrompts : byOp;
    auto found = table.find(id);
    return found == table.end() ? nullptr : &found->second;
  }

  template <typename Op>
  void add(void (*lower)(ModelLowering &, Op)) {
    addTo(byOp, lower);
  }
  /// For an op that has other tasks in the prompt plan.
  template <typename Op>
  void addForPrompts(void (*lower)(ModelLowering &, Op)) {
    addTo(forPrompts, lower);
  }

private:
  using Table = llvm::DenseMap<mlir::TypeID, Lowering>;

  template <typename Op>
  static void addTo(Table &table, void (*lower)(ModelLowering &, Op)) {
    table[mlir::TypeID::get<Op>()] = [lower](ModelLowering &lowering, mlir::Operation *op) {
      lower(lowering, mlir::cast<Op>(op));
    };
  }

  Table byOp;
  Table forPrompts;
};

// Each file NAME.cpp of this folder defines addNAMELowerings. The build lists the files.
#define MPK_FILE(Name) void add##Name##Lowerings(Lowerings &lowerings);
#include "passes/task/ops.inc"
#undef MPK_FILE

/// The tiles of a task that only maps the columns of `value`.
std::vector<Range> splitByTrips(const ModelLowering &lowering, mlir::Value value);

/// Adds a linear op's matrices, and the parameters of its activation.
void addMatricesAndActivation(const ModelLowering &lowering, Operator &op, graph::LinearOp linear);

} // namespace mpk

#endif
