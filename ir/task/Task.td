// The task dialect: the steps of a model as tasks on SMs, and the events between them.
//
// `mpk-tile` makes it from the graph dialect, later passes add events, workers and addresses, and
// code generation reads nothing else.
//
// Invariants:
// - A task does not list the bytes it touches. They follow from its operator and its tile, so the
//   IR cannot misstate them; `mpk-print-regions` shows them.
// - A step runs one plan. The program's own operators, events and tasks are its main plan, and each
//   `task.plan` is another, for steps with fewer rows or for prompts. All plans use the program's
//   buffers.
// - The tasks of a worker run in the order written. The last task of a plan ends the step.
// - An event is a counter. Each task adds one to those it signals, once per step.
// - An operator has the operands and parameters that its kind describes, in runtime/tasks/kinds.
//   The verifier checks their names and types, and every pass how their shapes fit together.
// - A pass keeps the attributes that it does not know, such as `my.note`, on every op that it keeps.
//
//   task.program target {...} workers 2 max_rows 8 max_context 64 page_size 16 {
//     %w = task.buffer "w" weight : memref<32x64xbf16>
//     %x = task.buffer "x" scratch at 0 : memref<8x64xf32>
//     %y = task.buffer "y" scratch at 2048 : memref<8x32xf32>
//     %project = task.operator "project" linear(input = %x, weight = %w, output = %y) {...}
//     %ready = task.event "ready"
//     task.run %project[0:16, 0:1] on 0 signals(%ready)
//     task.run %project[16:32, 0:1] on 1 signals(%ready)
//     task.run %next[0:32, 0:1] on 0 waits(%ready >= 2)
//   }

include "ir/graph/Records.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/IR/OpBase.td"

def Task_Dialect : Dialect {
  let name = "task";
  let cppNamespace = "::mpk::task";
  let summary = "One step of a model, as tasks on SMs";
  let dependentDialects = ["::mpk::graph::GraphDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

class Task_Handle<string name, string keyword> : TypeDef<Task_Dialect, name> {
  let mnemonic = keyword;
}
def Task_EventType : Task_Handle<"Event", "event">;
def Task_OperatorType : Task_Handle<"Operator", "operator">;
def Task_BufferType : Task_Handle<"Buffer", "buffer">;

def Task_BufferKind : I32EnumAttr<"BufferKind", "kind of buffer", [
    I32EnumAttrCase<"Weight", 0, "weight">,
    I32EnumAttrCase<"Rotary", 1, "rotary">,
    I32EnumAttrCase<"Cache", 2, "cache">,
    I32EnumAttrCase<"Scratch", 3, "scratch">,
    I32EnumAttrCase<"Output", 4, "output">,
    I32EnumAttrCase<"Input", 5, "input">,
    I32EnumAttrCase<"Constant", 6, "constant">,
    I32EnumAttrCase<"Inbox", 7, "inbox">]> {
  let cppNamespace = "::mpk::task";
}

def Task_TargetAttr : Record<Task_Dialect, "Target", "target", "::mpk::Target"> {
  let summary = "The GPU that a program is for";
  let description = [{
    Its keys are `name`, `arch` (as in 90), `sm_count`, `shared_bytes`, `memory_bytes` and `gb_per_s`.
  }];
}

def Task_PackingAttr : Record<Task_Dialect, "Packing", "packing", "::mpk::quant::Packing"> {
  let summary = "How a quantised matrix lies on the device";
  let description = [{
    Its keys are `code`, `scale_depth`, the columns that share a scale, and `zeros`.
  }];
}

def Task_Format : Attr<CPred<"::llvm::isa<::mpk::graph::FormatAttr>($_self)">, "`#graph.format`"> {
  let storageType = "::mpk::graph::FormatAttr";
  let returnType = storageType;
  let convertFromStorage = "$_self";
}

def Task_Size : ConfinedAttr<I64Attr, [IntPositive]>;
def Task_Index : ConfinedAttr<I64Attr, [IntNonNegative]>;

class Task_Op<string mnemonic, list<Trait> traits = []> : Op<Task_Dialect, mnemonic, traits>;

defvar InPlan = ParentOneOf<["ProgramOp", "PlanOp"]>;

class Task_Declaration<string mnemonic, Trait parent = InPlan>
    : Task_Op<mnemonic, [parent,
                         DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmResultNames"]>]> {
  let extraClassDefinition = [{
    void $cppClass::getAsmResultNames(::mlir::OpAsmSetValueNameFn setName) {
      setName(getResult(), getName());
    }
  }];
}

def Task_ProgramOp
    : Task_Op<"program", [IsolatedFromAbove, NoRegionArguments, NoTerminator, SingleBlock]> {
  let summary = "The buffers and plans that each of `tensor_parallel` GPUs runs";
  let description = [{
    A task that has no work in a step skips its waits, unless `idle_tasks_wait` is set. `tiled_for`
    is the number of workers that the tiles were cut for, where a schedule has changed `workers`.
    `tuning` has the choices of a tuning file. A `network` has no rows, cache or tokens, and its
    products have float32 accuracy unless `matmul` is "tf32". Any other compile option, such as
    `keep_hidden_states`, is an attribute of its name.
  }];
  let arguments = (ins Task_TargetAttr:$target, Task_Size:$workers, Task_Size:$max_rows,
                       Task_Size:$max_context, Task_Size:$page_size, UnitAttr:$precise,
                       OptionalAttr<Task_Size>:$max_batch, UnitAttr:$strided_weights,
                       UnitAttr:$hidden_states,
                       OptionalAttr<Task_Size>:$tiled_for, UnitAttr:$idle_tasks_wait,
                       OptionalAttr<DictionaryAttr>:$tuning, UnitAttr:$network,
                       OptionalAttr<StrAttr>:$quantize, OptionalAttr<Task_Size>:$tensor_parallel,
                       OptionalAttr<StrAttr>:$matmul);
  let regions = (region SizedRegion<1>:$step);
  let assemblyFormat = [{
    (`network` $network^)?
    `target` custom<Record>($target) `workers` $workers `max_rows` $max_rows
    `max_context` $max_context `page_size` $page_size (`precise` $precise^)? (`matmul` $matmul^)? (`max_batch` $max_batch^)?
    (`strided_weights` $strided_weights^)? (`hidden_states` $hidden_states^)?
    (`quantize` $quantize^)? (`tensor_parallel` $tensor_parallel^)? (`tiled_for` $tiled_for^)?
    (`idle_tasks_wait` $idle_tasks_wait^)? (`tuning` $tuning^)? attr-dict-with-keyword $step
  }];
  let extraClassDeclaration = [{
    /// The copy of the graph that it holds until `mpk-lower-graph`, or null.
    ::mlir::Operation *getGraph();
  }];
  let hasRegionVerifier = 1;
}

def Task_PlanOp
    : Task_Op<"plan", [HasParent<"ProgramOp">, NoRegionArguments, NoTerminator, SingleBlock]> {
  let summary = "The operators, events and tasks for steps of up to `rows` rows";
  let description = [{
    Each plan has fewer rows than the one before it, and a step takes the last that has room for it.
    A plan's tiles need cover only its own rows. It is proved apart from the others, and declares its own
    operators and events. Its operators must compute what those of the main plan do, under the same names.

    The last plan may instead be the `prompt` plan, which takes every step of a prompt. It has at least
    `max_rows` rows, and kinds of task and scratch buffers of its own.
  }];
  let arguments = (ins Task_Size:$rows, UnitAttr:$idle_tasks_wait, UnitAttr:$prompt);
  let regions = (region SizedRegion<1>:$step);
  let assemblyFormat = [{
    (`prompt` $prompt^)? `rows` $rows (`idle_tasks_wait` $idle_tasks_wait^)? attr-dict-with-keyword $step
  }];
  let hasRegionVerifier = 1;
}

def Task_BufferOp : Task_Declaration<"buffer", HasParent<"ProgramOp">> {
  let summary = "Global memory";
  let description = [{
    A `weight` is bound by its name. A `rotary` table has a row of cosines and sines per position,
    made from `frequencies`. The shape of a `cache` is that of one position: heads by head size.
    The caches of one `group`, by default 0, share a block table.
    `scratch` buffers share one arena, `at` an offset, and hold nothing when a step starts. So does
    an `inbox`, of which every GPU has a slot for each GPU. Of a weight, each may have its `share`.

    A buffer with `dimensions` holds a tensor of that shape densely. A network's `input` and `output`
    are bound by their `port`. A `constant` has `contents`. A weight may be derived from `sources`:
    the names of stored weights, each followed by its type. runtime/program/Program.h says how, and
    what the other attributes mean.
  }];
  let arguments = (ins StrAttr:$name, Task_BufferKind:$kind, OptionalAttr<Task_Index>:$offset,
                       OptionalAttr<FloatElementsAttr<32>>:$frequencies, TypeAttr:$layout,
                       OptionalAttr<DenseI64ArrayAttr>:$dimensions, OptionalAttr<StrAttr>:$port,
                       OptionalAttr<DenseI8ArrayAttr>:$contents, OptionalAttr<StrAttr>:$formula,
                       OptionalAttr<ArrayAttr>:$sources, OptionalAttr<Task_Format>:$format,
                       OptionalAttr<DenseI64ArrayAttr>:$selection,
                       OptionalAttr<Task_PackingAttr>:$packing,
                       OptionalAttr<F32Attr>:$amplitude, OptionalAttr<Task_Size>:$short_positions,
                       OptionalAttr<DenseI64ArrayAttr>:$share, OptionalAttr<Task_Index>:$group);
  let results = (outs Task_BufferType:$result);
  let assemblyFormat = [{
    $name $kind (`group` $group^)? (`at` $offset^)?
    (`frequencies` `(` $frequencies^ `)`)? (`port` $port^)?
    (`dimensions` $dimensions^)? (`contents` $contents^)? (`formula` $formula^)?
    (`sources` $sources^)? (`format` custom<Record>($format)^)? (`selection` $selection^)?
    (`packing` custom<Record>($packing)^)?
    (`amplitude` $amplitude^)? (`short_positions` $short_positions^)? (`share` $share^)?
    attr-dict `:` $layout
  }];
  let extraClassDeclaration = "::mpk::Buffer getValue();";
  let hasVerifier = 1;
}

def Task_OperatorOp : Task_Declaration<"operator"> {
  let summary = "A kind of task, applied to buffers";
  let description = [{
    `roles` names each of `buffers`. `parameters` are integers, floats and strings. `kind` is one of
    those in runtime/tasks/kinds, and says which it needs of both.
  }];
  let arguments = (ins StrAttr:$name, StrAttr:$kind, Variadic<Task_BufferType>:$buffers,
                       StrArrayAttr:$roles, DictionaryAttr:$parameters);
  let results = (outs Task_OperatorType:$result);
  let assemblyFormat = [{
    $name custom<Application>($kind, $roles, $buffers, $parameters)
    attr-dict-with-keyword
  }];
  let extraClassDeclaration = [{
    ::mpk::Operator getValue(::llvm::function_ref<uint32_t(::mlir::Value)> indexOfBuffer);
  }];
  let hasVerifier = 1;
}

def Task_EventOp : Task_Declaration<"event"> {
  let summary = "A counter that starts each step at zero";
  let description = [{
    A `system` event is signalled on every GPU, and a wait for it is for all GPUs' signals.
  }];
  let arguments = (ins StrAttr:$name, UnitAttr:$system);
  let results = (outs Task_EventType:$result);
  let assemblyFormat = "$name (`system` $system^)? attr-dict";
}

def Task_RunOp : Task_Op<"run", [InPlan, AttrSizedOperandSegments]> {
  let summary = "A task: one SM's tile of an operator";
  let description = [{
    `tile` is two ranges, and the kind of the operator `source` says what they count. The task
    starts once each event of `waits` has its count of `counts`, and ends by signalling. It has no
    `worker` until `mpk-place`.
  }];
  let arguments = (ins Task_OperatorType:$source, DenseI32ArrayAttr:$tile,
                       OptionalAttr<Task_Index>:$worker, Variadic<Task_EventType>:$waits,
                       DenseI32ArrayAttr:$counts, Variadic<Task_EventType>:$signals);
  let assemblyFormat = [{
    $source `` custom<Tile>($tile) (`on` $worker^)? `` custom<Waits>($waits, $counts)
    (`signals` `(` $signals^ `)`)? attr-dict
  }];
  let hasVerifier = 1;
}
