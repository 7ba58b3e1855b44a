// The passes, in the order of the pipeline.

include "mlir/Pass/PassBase.td"

def Fuse : Pass<"mpk-fuse", "::mpk::graph::ModelOp"> {
  let summary = "Draw norms, rotary, activations, gates and residuals into the ops beside them";
  let description = [{
    They go into linear, attention, norm and experts ops. It starts from the unfused form, so the
    result does not depend on how far the graph was fused.
  }];
}

def Shard : Pass<"mpk-shard", "::mpk::graph::ModelOp"> {
  let summary = "Make a fused graph one GPU's share";
  let description = [{
    `mpk-tile` does so with a copy of its own, so this pass is only for looking at the result.
    It takes the compile options, and `tensor-parallel` is 2 by default.
  }];
}

def Tile : Pass<"mpk-tile", "::mlir::ModuleOp"> {
  let summary = "Lower the graph to buffers, operators and one task per SM's tile";
  let description = [{
    It adds a `task.program` beside the graph, with no events, workers or offsets yet. It takes the
    compile options, named as mpkc's flags are: `--mpk-tile='max-rows=8 precise'`.
  }];
  let dependentDialects = ["::mpk::task::TaskDialect"];
  let constructor = "::mpk::createTile()";
}

class ProgramPass<string name> : Pass<name, "::mpk::task::ProgramOp">;

def Connect : ProgramPass<"mpk-connect"> {
  let summary = "Derive events from the overlap of the tasks' regions";
  let description = [{
    Two tasks are ordered exactly when their regions overlap and one of them writes. The last task
    is made to follow all others.
  }];
}

def Place : ProgramPass<"mpk-place"> {
  let summary = "Give each task a worker, balancing the bytes of each wave";
  let description = [{
    A wave is the operators at one depth of the dependency graph. Tasks are sorted by wave.
  }];
}

def MergeEvents : ProgramPass<"mpk-merge-events"> {
  let summary = "Drop waits and signals that others imply, and join events with the same waiters";
  let description = [{
    It never adds an ordering. Every task must have a worker.
  }];
}

def PlanMemory : ProgramPass<"mpk-plan-memory"> {
  let summary = "Give scratch buffers offsets, sharing bytes where the schedule orders all uses";
  let description = [{
    It never adds a wait. Attention's partials share only with their like, so that splits can be
    claimed, and inboxes only with another exchange between them.
  }];
}

def Verify : ProgramPass<"mpk-verify"> {
  let summary = "Prove the schedule free of deadlocks and races";
  let description = [{
    It runs the verifier of runtime/verify, as `mpkc` does before it generates code and before it
    launches.
  }];
}

def PrintRegions : ProgramPass<"mpk-print-regions"> {
  let summary = "Remark on what each task reads and writes";
  let description = [{
    It changes nothing, and is how the regions of each kind are tested.
  }];
}
