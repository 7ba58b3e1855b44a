// The passes, in the order of the pipeline.

include "mlir/Pass/PassBase.td"

def Fuse : Pass<"mpk-fuse", "::mpk::graph::ModelOp"> {
  let summary = "Fuse norms, rotary, activations, gates and residuals into the ops beside them";
  let description = [{
    They go into linear, attention, norm and experts ops. It starts from the unfused form, so the
    result does not depend on how far the graph was fused.
  }];
}

def StartProgram : Pass<"mpk-start-program", "::mlir::ModuleOp"> {
  let summary = "Add a program that has the compile options and a copy of the graph";
  let description = [{
    The next five passes work on that copy. The graph itself stays whole, so that its artifact can be
    compiled again with other options. The options are named as mpkc's flags are:
    `--mpk-start-program='max-rows=8 precise'`.
  }];
  let dependentDialects = ["::mpk::task::TaskDialect"];
  let constructor = "::mpk::createStartProgram()";
}

class ProgramPass<string name> : Pass<name, "::mpk::task::ProgramOp">;

def SelectOutputs : ProgramPass<"mpk-select-outputs"> {
  let summary = "Give the program's graph the outputs that its options ask for";
  let description = [{
    With `hidden_states`, the graph then ends at the input of the output head. With
    `keep_hidden_states`, that input becomes a named output.
  }];
}

def Shard : Pass<"mpk-shard"> {
  let summary = "Make a fused graph one GPU's shard";
  let description = [{
    It shards a program's graph for that program's `tensor_parallel`. A graph outside a program is
    sharded with the pass's own compile options and for 2 GPUs by default.
  }];
}

def AddStates : ProgramPass<"mpk-add-states"> {
  let summary = "Give each attention op of the program's graph its two caches as operands";
  let description = [{
    It chooses their type, which is float32 under `precise`, and puts the layers that have one window
    in one group. You can edit both. An op that has its caches keeps them.
  }];
}

def ChooseTiles : ProgramPass<"mpk-choose-tiles"> {
  let summary = "Choose the plans, and the tasks and parameters of linear, experts and attention ops";
  let description = [{
    It turns the target and the tuning into a `task.choice` on each, which you can edit. Experts have
    one for each half, `task.up_choice` and `task.choice`. An op that has a choice keeps it.

    With more than 8 rows it adds a plan for 8, in the graph's `task.plans`. A linear op has a
    `task.choice.8` for that plan. Its `slices` must be the same in both, since that orders its sums.
  }];
}

def LowerGraph : ProgramPass<"mpk-lower-graph"> {
  let summary = "Replace the program's graph with buffers, and with operators and tasks for each plan";
  let description = [{
    It fuses formulas and cuts them into tiles too. There are no events, workers or offsets yet.
  }];
}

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
    stolen, and inboxes only with another exchange between them.
  }];
}

def Verify : ProgramPass<"mpk-verify"> {
  let summary = "Prove each plan free of deadlocks and races";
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
