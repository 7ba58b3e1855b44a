// The passes, in the order of the pipeline.

include "mlir/Pass/PassBase.td"

def Fuse : Pass<"mpk-fuse", "::mpk::graph::ModelOp"> {
  let summary = "Draw norms, rotary, activations and residuals into linear and attention ops";
}

def Shard : Pass<"mpk-shard", "::mpk::graph::ModelOp"> {
  let summary = "Make a fused graph one GPU's share, as mpk-tile does with a copy of its own";
  let options = [
    Option<"gpus", "tensor-parallel", "int64_t", "2", "GPUs">,
    Option<"quantize", "quantize", "std::string", "", "int8, int4 or fp8">
  ];
}

def Tile : Pass<"mpk-tile", "::mlir::ModuleOp"> {
  let summary = "Lower the graph to buffers, operators and one task per SM's tile";
  let dependentDialects = ["::mpk::task::TaskDialect"];
  let constructor = "::mpk::createTile()";
  let options = [
    Option<"target", "target", "std::string", [{"h100"}], "A built-in target or a target file">,
    Option<"workers", "workers", "int64_t", "0", "SMs to use; 0 for all">,
    Option<"maxRows", "max-rows", "int64_t", "64", "Tokens in a step">,
    Option<"maxContext", "max-context", "int64_t", "0", "Positions; 0 for the model's">,
    Option<"pageSize", "page-size", "int64_t", "16", "Positions in a page of the KV cache">,
    Option<"precise", "precise", "bool", "false", "Keep float32 accuracy">,
    Option<"gpus", "tensor-parallel", "int64_t", "1", "GPUs">,
    Option<"quantize", "quantize", "std::string", "", "int8, int4 or fp8">
  ];
}

class ProgramPass<string name> : Pass<name, "::mpk::task::ProgramOp">;

def Connect : ProgramPass<"mpk-connect"> {
  let summary = "Derive events from the overlap of the tasks' regions";
}

def Place : ProgramPass<"mpk-place"> {
  let summary = "Give each task a worker, balancing the bytes of each wave";
}

def MergeEvents : ProgramPass<"mpk-merge-events"> {
  let summary = "Drop waits and signals that others imply, and join events with the same waiters";
}

def PlanMemory : ProgramPass<"mpk-plan-memory"> {
  let summary = "Give scratch buffers offsets, sharing bytes where the schedule orders all uses";
}

def Verify : ProgramPass<"mpk-verify"> {
  let summary = "Prove the schedule free of deadlocks and races";
}

def PrintRegions : ProgramPass<"mpk-print-regions"> {
  let summary = "Remark on what each task reads and writes";
}
