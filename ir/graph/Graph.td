// The graph dialect: what one step of a model computes, with nothing of how.
//
// Every importer ends here. `mpk-fuse` rewrites it, and `mpk-tile` lowers it to the task dialect.
//
// A `graph.model` is a decoder, and a `graph.network` any other function of tensors. What has no
// tuned task is a linalg op on tensors, with arith, math and `tensor.extract` in its body.
//
// Invariants of a model:
// - A row is one token of one sequence. An activation is `tensor<?xWIDTHxf32>`, whose dynamic
//   dimension is the step's rows. How it is stored is the lowering's choice.
// - Weights have static shapes. They are the results of `graph.weight`, or are made from those as
//   they are loaded: by a linalg op, `graph.dequantize` or `graph.stack`.
// - Only attention looks beyond its own row. Each attention op has a KV cache of its own, and
//   `mpk-add-states` makes that two operands. A stored graph has no `graph.state`.
// - Only `mpk-shard` makes `graph.share` and the exchanges between GPUs. A stored graph has none.
// - Sums and products of activations are `arith.addf` and `arith.mulf`.
//
//   graph.model context 2048 {
//     %tokens = graph.tokens : tensor<?xi32>
//     %table = graph.weight "embed" : tensor<512x64xbf16>
//     %gain = graph.weight "norm" : tensor<64xbf16>
//     %x = graph.embedding %tokens, %table : (tensor<?xi32>, tensor<512x64xbf16>)
//         -> tensor<?x64xf32>
//     %logits = graph.linear %x, %table norm(%gain) epsilon 1.0e-6
//         : (tensor<?x64xf32>, tensor<512x64xbf16>, tensor<64xbf16>) -> tensor<?x512xf32>
//     graph.output %logits : tensor<?x512xf32>
//   }
//
// In a network every shape is static.
//
//   graph.network {
//     %x = graph.input "x" : tensor<8x64xf32>
//     %empty = tensor.empty() : tensor<8x64xf32>
//     %y = linalg.exp ins(%x : tensor<8x64xf32>) outs(%empty : tensor<8x64xf32>) -> tensor<8x64xf32>
//     graph.result "y" %y : tensor<8x64xf32>
//   }

include "ir/graph/Nodes.td"
include "ir/graph/Records.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Graph_Dialect : Dialect {
  let name = "graph";
  let cppNamespace = "::mpk::graph";
  let summary = "One step of a model, as a graph of tensors";
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect",
                           "::mlir::math::MathDialect", "::mlir::tensor::TensorDialect"];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

def Graph_Activation : I32EnumAttr<"Activation", "activation function", [
    I32EnumAttrCase<"Silu", 0, "silu">,
    I32EnumAttrCase<"Relu", 1, "relu">,
    I32EnumAttrCase<"GeluTanh", 2, "gelu_tanh">,
    I32EnumAttrCase<"Gelu", 3, "gelu">,
    I32EnumAttrCase<"SoftCap", 4, "soft_cap">,
    I32EnumAttrCase<"Scale", 5, "scale">]>,
    Spelled<"Activation", [{ {"enum": ["silu", "relu", "gelu", "gelu_tanh", "soft_cap", "scale"]} }]> {
  let cppNamespace = "::mpk::graph";
}

def Graph_FrequenciesAttr : AttrDef<Graph_Dialect, "Frequencies">,
                            Spelled<"Frequencies", [{ {"$ref": "#/$defs/frequencies"} }]> {
  let mnemonic = "frequencies";
  let summary = "How fast each pair of a head's dimensions rotates";
  let description = [{
    Pair i of a head of size d rotates by `theta^(-2i/d)` radians a position. With `factor` alone,
    every pair is that much slower. With the other three too, only pairs that rotate fewer than
    `low_turns` times in `original_context` positions are, those that rotate more than `high_turns`
    times are unchanged, and those between are interpolated. In place of all these, `radians` can
    give each pair's speed. With `long_radians` too, those serve a sequence that is longer than
    `original_context`.

    With `dimensions`, only so many of a head's first rotate, as a head of that size would.
    `amplitude` multiplies those that rotate.
  }];
  let parameters = (ins
    OptionalParameter<"::mlir::FloatAttr">:$theta,
    OptionalParameter<"::mlir::FloatAttr">:$factor,
    OptionalParameter<"::mlir::FloatAttr">:$low_turns,
    OptionalParameter<"::mlir::FloatAttr">:$high_turns,
    OptionalParameter<"::mlir::IntegerAttr">:$original_context,
    OptionalParameter<"::mlir::ArrayAttr">:$radians,
    OptionalParameter<"::mlir::ArrayAttr">:$long_radians,
    OptionalParameter<"::mlir::IntegerAttr">:$dimensions,
    OptionalParameter<"::mlir::FloatAttr">:$amplitude);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Graph_ReadsAttr : AttrDef<Graph_Dialect, "Reads"> {
  let mnemonic = "reads";
  let summary = "The part of an operand that some columns of a custom op's result depend on";
  let description = [{
    The k-th run of `per` columns of the result reads the k-th run of `group` columns of an input,
    elements of a vector or rows of a matrix. Both are 0 if it reads all of them.
  }];
  let parameters = (ins DefaultValuedParameter<"int64_t", "0">:$group,
                        DefaultValuedParameter<"int64_t", "0">:$per);
  let assemblyFormat = "`<` (`all`) : ($group^ `per` $per)? `>`";
  let genVerifyDecl = 1;
}

def Graph_FunctionAttr : AttrDef<Graph_Dialect, "Function"> {
  let mnemonic = "function";
  let summary = "A user's device function, with what it reads";
  let description = [{
    `language` is "cuda" or "nvvm". `inputs` and `weights` have a `#graph.reads` for each operand. A
    task's columns start at a multiple of `granule`. docs/custom-tasks.md says what `source` may do.
  }];
  let parameters = (ins
    "::mlir::StringAttr":$name, "::mlir::StringAttr":$language, "::mlir::ArrayAttr":$inputs,
    "::mlir::ArrayAttr":$weights, "int64_t":$granule, "int64_t":$shared_bytes,
    "::mlir::StringAttr":$source);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Graph_FormatAttr : Record<Graph_Dialect, "Format", "format", "::mpk::quant::StoredFormat"> {
  let summary = "How a checkpoint stores a quantised matrix";
  let description = [{
    Its keys are those of `quantized` in a JSON graph. An op writes only the dictionary, as in
    `{scheme = "awq", code = "int4", rows = 64, depth = 128, group = 32}`.
  }];
}

def Graph_PagedType : TypeDef<Graph_Dialect, "Paged">, Spelled<"State"> {
  let mnemonic = "paged";
  let summary = "paged state";
  let description = [{
    It holds one `position` for each position of each sequence, in pages: `!graph.paged<tensor<8x128xbf16>>`
    is the keys or the values of 8 heads.
  }];
  let parameters = (ins "::mlir::RankedTensorType":$position);
  let assemblyFormat = "`<` $position `>`";
  let genVerifyDecl = 1;
}

def Graph_Tokens : RankedTensorOf<[I32], [HasAnyRankOfPred<[1]>], "1D tensor">, Spelled<"Tokens">;
def Graph_Rows : 2DTensorOf<[F32]>, Spelled<"Rows">;
// A weight is read by single elements. A matrix may be quantised, and a stack also made of pieces.
def Graph_Weight : StaticShapeTensorOf<[BF16, F16, F32]>, Spelled<"Weight">;
def Graph_Matrix : StaticShapeTensorOf<[BF16, F16, F32]>, Spelled<"Matrix">;
def Graph_Stack : StaticShapeTensorOf<[BF16, F16, F32]>, Spelled<"Stack">;
def Graph_Elements : ElementsAttrBase<CPred<"::llvm::isa<::mlir::DenseIntOrFPElementsAttr>($_self)">,
                                     "dense numbers">;
def Graph_Positive : FloatAttrBase<F32, "finite, positive 32-bit float">,
                     Spelled<"Positive", [{ {"$ref": "#/$defs/positive"} }]>;
def Graph_Size : ConfinedAttr<I64Attr, [IntPositive]>,
                 Spelled<"Size", [{ {"$ref": "#/$defs/extent"} }]>;
def Graph_HeadSize : ConfinedAttr<I64Attr, [IntPositive]>,
                     Spelled<"Size", [{ {"$ref": "#/$defs/head_size"} }]>;

class Graph_Op<string mnemonic, list<Trait> traits = []> : Op<Graph_Dialect, mnemonic, traits> {
  let hasVerifier = 1;
}
class Graph_ValueOp<string mnemonic, list<Trait> traits = []>
    : Graph_Op<mnemonic, traits # [Pure, HasParent<"ModelOp">]>;
class Graph_NodeOp<string mnemonic, list<Trait> traits = []>
    : Node<Graph_Dialect, mnemonic, traits # [Pure, HasParent<"ModelOp">]>;

def Graph_ModelOp : Graph_Op<"model", [IsolatedFromAbove, NoRegionArguments, SingleBlock]> {
  let summary = "A decoder, for sequences of up to `context_length` positions";
  let description = [{
    Its body is one step, and ends with `graph.output`. Weights of one name have one type.
  }];
  let arguments = (ins Graph_Size:$context_length);
  let regions = (region SizedRegion<1>:$graph);
  let assemblyFormat = "`context` $context_length attr-dict-with-keyword $graph";
  let extraClassDeclaration = "OutputOp getOutput();";
  let hasRegionVerifier = 1;
}

def Graph_OutputOp : Graph_Op<"output", [Terminator, HasParent<"ModelOp">]> {
  let summary = "The logits, and other values that a caller can ask for by name";
  let description = [{
    They are given only for the rows that a step asks for. `names` has a name for each of `named`.
  }];
  let arguments = (ins Graph_Rows:$logits, Variadic<Graph_Rows>:$named,
                       OptionalAttr<StrArrayAttr>:$names);
  let assemblyFormat = [{
    $logits attr-dict `:` type($logits) (`named` $names^ `(` $named `:` type($named) `)`)?
  }];
  let extraClassDeclaration = [{
    /// Each of `named` with its name.
    ::llvm::SmallVector<std::pair<::llvm::StringRef, ::mlir::Value>> getNamedOutputs();
    void addNamedOutput(::llvm::StringRef name, ::mlir::Value value);
  }];
}

def Graph_TokensOp : Graph_NodeOp<"tokens"> {
  let summary = "The token of each row";
  let description = [{
    Only an embedding can use it.
  }];
  let results = (outs Graph_Tokens:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
  let resultType = "::mlir::RankedTensorType::get({::mlir::ShapedType::kDynamic}, builder.getI32Type())";
  let hasVerifier = 1;
}

def Graph_PositionsOp : Graph_NodeOp<"positions"> {
  let summary = "The position of each row in its sequence";
  let description = [{
    It is an activation of width 1, for linalg ops to read. Rotary and embedding need none.
  }];
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
  let resultType = "rowsOf(builder, 1)";
  let hasVerifier = 1;
}

def Graph_RowsOp : Graph_ValueOp<"rows"> {
  let summary = "The number of rows";
  let description = [{
    It gives the `tensor.empty` of a linalg op's result its dynamic dimension.
  }];
  let results = (outs Index:$result);
  let assemblyFormat = "attr-dict";
  let hasVerifier = 0;
}

def Graph_WeightOp : Graph_Op<"weight", [Pure, ParentOneOf<["ModelOp", "NetworkOp"]>]> {
  let summary = "A row-major tensor, bound by name at run time";
  let description = [{
    The graph holds only its name and type, so compiling needs no weights.
  }];
  let arguments = (ins StrAttr:$name);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = "$name attr-dict `:` type($result)";
}

def Graph_DequantizeOp : Graph_ValueOp<"dequantize"> {
  let summary = "Rows of the matrix that a file's quantised tensors stand for";
  let description = [{
    With `rows` as [first, run, every], row i of the result is row first + i / run * every + i % run
    of the matrix. It stays quantised on the device, so only a product can use it.
  }];
  let arguments = (ins StrAttr:$name, Variadic<AnyStaticShapeTensor>:$tensors, Graph_FormatAttr:$format,
                       OptionalAttr<DenseI64ArrayAttr>:$rows);
  let results = (outs StaticShapeTensorOf<[F32]>:$result);
  let assemblyFormat = [{
    $name `(` $tensors `)` custom<Record>($format) (`rows` $rows^)? attr-dict `:`
    functional-type(operands, results)
  }];
}

def Graph_StackOp : Graph_ValueOp<"stack"> {
  let summary = "A matrix with the rows of each piece in turn, for `graph.experts`";
  let description = [{
    The pieces have one type. They are stored weights, or whole quantised matrices of one format.
  }];
  let arguments = (ins StrAttr:$name, Variadic<Graph_Weight>:$pieces);
  let results = (outs Graph_Weight:$result);
  let assemblyFormat = "$name `(` $pieces `)` attr-dict `:` functional-type(operands, results)";
}

def Graph_StateOp : Graph_Op<"state", [HasParent<"ModelOp">]> {
  let summary = "Memory that lasts from one step to the next";
  let description = [{
    The states of one `group` share a block table. A group gives back the pages that have left the
    windows of all ops that use its states.
  }];
  let arguments = (ins StrAttr:$name, ConfinedAttr<I64Attr, [IntNonNegative]>:$group);
  let results = (outs Res<Graph_PagedType, "", [MemAlloc]>:$result);
  let assemblyFormat = "$name `group` $group attr-dict `:` qualified(type($result))";
  let hasVerifier = 0;
}

def Graph_EmbeddingOp : Graph_NodeOp<"embedding"> {
  let summary = "The table's row for each token";
  let description = [{
    It is multiplied by `scale`, and then the row of `positions` for the token's position is added.
  }];
  let arguments = (ins Graph_Tokens:$tokens, Graph_Weight:$table,
                       Optional<Graph_Weight>:$positions, OptionalAttr<Graph_Positive>:$scale);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = [{
    $tokens `,` $table (`scale` $scale^)? (`positions` `(` $positions^ `)`)? attr-dict `:`
    functional-type(operands, results)
  }];
  let resultType = "rowsOf(builder, widthOf(operands[1]))";
  let hasVerifier = 1;
}

def Graph_RmsNormOp : Graph_NodeOp<"rms_norm", [AllTypesMatch<["input", "result"]>]> {
  let summary = "`x / sqrt(mean(x^2) + epsilon) * weight`, over each group as wide as the weight";
  let description = [{
    With `unit_offset`, the factor is 1 + weight. A fused `residual` is added.
  }];
  let arguments = (ins Graph_Rows:$input, Graph_Weight:$weight, Optional<Graph_Rows>:$residual,
                       Graph_Positive:$epsilon, UnitAttr:$unit_offset);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = [{
    $input `,` $weight `epsilon` $epsilon (`unit_offset` $unit_offset^)?
    (`residual` `(` $residual^ `:` type($residual) `)`)? attr-dict `:` type($input) `,` type($weight)
  }];
  let fused = ["residual"];
  let hasVerifier = 1;
}

def Graph_LayerNormOp : Graph_NodeOp<"layer_norm", [AllTypesMatch<["input", "result"]>]> {
  let summary = "An RMS norm of a whole row less its mean, plus a bias";
  let description = [{
    `weight` and `bias` are as wide as the row.
  }];
  let arguments = (ins Graph_Rows:$input, Graph_Weight:$weight, Graph_Weight:$bias,
                       Graph_Positive:$epsilon);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = [{
    $input `,` $weight `,` $bias `epsilon` $epsilon attr-dict `:`
    type($input) `,` type($weight) `,` type($bias)
  }];
  let hasVerifier = 1;
}

def Graph_ActivationOp : Graph_NodeOp<"activation", [SameOperandsAndResultType]> {
  let summary = "A function of each element";
  let description = [{
    `soft_cap` is `cap * tanh(x / cap)`, and `scale` is `factor * x`. No other function has a `cap`
    or a `factor`.
  }];
  let arguments = (ins Graph_Rows:$input, Graph_Activation:$function,
                       OptionalAttr<Graph_Positive>:$cap, OptionalAttr<Graph_Positive>:$factor);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = [{
    $function $input (`cap` $cap^)? (`factor` $factor^)? attr-dict `:` type($input)
  }];
  let schemaRules = [{ {"allOf": [
    {"if": {"properties": {"function": {"const": "soft_cap"}}},
     "then": {"required": ["cap"]}, "else": {"properties": {"cap": false}}},
    {"if": {"properties": {"function": {"const": "scale"}}},
     "then": {"required": ["factor"]}, "else": {"properties": {"factor": false}}} ]} }];
  let hasVerifier = 1;
}

def Graph_LinearOp : Graph_NodeOp<"linear", [AttrSizedOperandSegments]> {
  let summary = "`input weight^T + bias`, and what is fused into it";
  let description = [{
    Importers use only `bias`. With x the input, after an RMS norm of the whole row if there is
    a `norm`, or a layer norm if there is a `norm_bias` too, the result is

        activation(x weight^T + bias) + residual, or with a gate,
        activation(x gate^T + gate_bias) * (x weight^T + bias) + residual.
  }];
  let arguments = (ins
    Graph_Rows:$input, Graph_Matrix:$weight, Optional<Graph_Weight>:$bias,
    Optional<Graph_Weight>:$norm, Optional<Graph_Matrix>:$gate, Optional<Graph_Weight>:$gate_bias,
    Optional<Graph_Rows>:$residual, Optional<Graph_Weight>:$norm_bias,
    OptionalAttr<Graph_Positive>:$epsilon, UnitAttr:$unit_offset,
    OptionalAttr<Graph_Activation>:$activation, OptionalAttr<Graph_Positive>:$cap,
    OptionalAttr<Graph_Positive>:$factor);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = [{
    $input `,` $weight (`bias` `(` $bias^ `)`)? (`norm` `(` $norm^ `)`)? (`epsilon` $epsilon^)?
    (`unit_offset` $unit_offset^)? (`gate` `(` $gate^ `)`)? (`gate_bias` `(` $gate_bias^ `)`)?
    (`activation` $activation^)? (`cap` $cap^)? (`factor` $factor^)?
    (`residual` `(` $residual^ `)`)? (`norm_bias` `(` $norm_bias^ `)`)? attr-dict `:`
    functional-type(operands, results)
  }];
  let fused = ["norm", "gate", "gate_bias", "residual", "norm_bias", "epsilon", "unit_offset",
               "activation", "cap", "factor"];
  let resultType = "rowsOf(builder, tensorTypeOf(operands[1]).getDimSize(0))";
  let hasVerifier = 1;
}

def Graph_ExpertsOp : Graph_NodeOp<"experts", [AllTypesMatch<["input", "result"]>]> {
  let summary = "A weighted sum of the gated MLPs that each row's router logits choose";
  let description = [{
    The `top_k` greatest of `router` choose, and the lowest expert wins a tie. The weights are a
    softmax over all, or with `normalises` over the chosen. `gate_up` has each expert's gate and then
    its up projection, one expert after another, and `down` has their down projections. A fused
    `residual` is added.
  }];
  let arguments = (ins
    Graph_Rows:$input, Graph_Rows:$router, Graph_Stack:$gate_up, Graph_Stack:$down,
    Optional<Graph_Rows>:$residual,
    Graph_Size:$top_k, UnitAttr:$normalize, Graph_Activation:$function);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = [{
    $input `,` $router `,` $gate_up `,` $down `top_k` $top_k (`normalises` $normalize^)?
    `activation` $function (`residual` `(` $residual^ `)`)? attr-dict `:`
    functional-type(operands, results)
  }];
  let fused = ["residual"];
  let schemaRules = [{ {"properties": {"top_k": {"maximum": 16},
                                       "function": {"not": {"const": "soft_cap"}}}} }];
  let hasVerifier = 1;
}

def Graph_RotaryOp : Graph_NodeOp<"rotary", [SameOperandsAndResultType]> {
  let summary = "Rotates dimensions i and i + head_size / 2 of each head by the row's position";
  let description = [{
    It has no task of its own, so it must fuse: it feeds an attention whose query and key both have
    an equal one.
  }];
  let arguments = (ins Graph_Rows:$input, Graph_HeadSize:$head_size,
                       Graph_FrequenciesAttr:$frequencies);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = "$input `head_size` $head_size $frequencies attr-dict `:` type($input)";
  let hasVerifier = 1;
}

def Graph_AttentionOp : Node<Graph_Dialect, "attention", [
    AttrSizedOperandSegments, HasParent<"ModelOp">,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Causal attention over the row's own sequence, with grouped queries";
  let description = [{
    Appends each row's key and value to the cache. Consecutive query heads share a KV head.
    With a `window`, a row sees only so many positions, its own the last. `soft_cap` bounds the scores.
    An RMS norm of each head and then rotary can be fused into it, for queries and keys.

    It reads and writes `key_cache` and `value_cache`. `mpk-add-states` gives those the type of the
    product that makes the keys, or float32 if they come from another op. With `narrow_cache`, the
    product that makes the values decides.
  }];
  let arguments = (ins
    Graph_Rows:$query, Graph_Rows:$key, Graph_Rows:$value,
    Optional<Graph_Weight>:$query_norm, Optional<Graph_Weight>:$key_norm,
    Optional<Graph_PagedType>:$key_cache, Optional<Graph_PagedType>:$value_cache,
    Graph_HeadSize:$head_size, Graph_Positive:$scale, OptionalAttr<Graph_Positive>:$epsilon,
    OptionalAttr<Graph_FrequenciesAttr>:$rotary, UnitAttr:$unit_offset,
    OptionalAttr<Graph_Size>:$window, OptionalAttr<Graph_Positive>:$soft_cap,
    UnitAttr:$narrow_cache);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = [{
    $query `,` $key `,` $value `head_size` $head_size `scale` $scale (`window` $window^)?
    (`soft_cap` $soft_cap^)? (`query_norm` `(` $query_norm^ `)`)? (`key_norm` `(` $key_norm^ `)`)?
    (`epsilon` $epsilon^)? (`unit_offset` $unit_offset^)? (`rotary` $rotary^)?
    (`narrow_cache` $narrow_cache^)? (`key_cache` `(` $key_cache^ `)`)?
    (`value_cache` `(` $value_cache^ `)`)? attr-dict `:`
    functional-type(operands, results)
  }];
  let fused = ["query_norm", "key_norm", "epsilon", "rotary", "unit_offset", "key_cache",
               "value_cache"];
  let defaulted = ["scale"];
  let defaults = [{
    int64_t headSize = ::llvm::cast<::mlir::IntegerAttr>(attributes.get("head_size")).getInt();
    if (!attributes.get("scale"))
      attributes.set("scale", builder.getF32FloatAttr(usualScale(headSize)));
  }];
  let hasVerifier = 1;
}

def Graph_CustomOp : Graph_ValueOp<"custom", [AttrSizedOperandSegments]> {
  let summary = "Whatever a user's function computes from each row of its inputs";
  let description = [{
    It has 1 to 4 inputs and up to 4 weights, as `function` declares. Nothing fuses with it.
  }];
  let arguments = (ins Variadic<Graph_Rows>:$inputs, Variadic<Graph_Weight>:$weights,
                       Graph_FunctionAttr:$function);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = [{
    qualified($function) `(` $inputs `)` (`weights` `(` $weights^ `)`)? attr-dict `:`
    functional-type(operands, results)
  }];
}

def Graph_ShareOp : Graph_ValueOp<"share"> {
  let summary = "A GPU's own part of a weight, filled up with zeros";
  let description = [{
    `bounds` has the begin and the end of each GPU's range along `axis`. That axis is `blocks`
    equal runs, which are all cut alike. An embedding of a share gives zeros for the other GPUs'
    tokens, and adds its positions on the first GPU alone.
  }];
  let arguments = (ins StrAttr:$name, Graph_Weight:$whole, I64Attr:$axis, DenseI64ArrayAttr:$bounds,
                       Graph_Size:$blocks);
  let results = (outs Graph_Weight:$result);
  let assemblyFormat = [{
    $name $whole `axis` $axis `blocks` $blocks $bounds attr-dict `:` type($whole) `->` type($result)
  }];
}

def Graph_AllReduceOp
    : Graph_ValueOp<"all_reduce", [AttrSizedOperandSegments, AllTypesMatch<["input", "result"]>]> {
  let summary = "The sum of all GPUs' inputs in their order, plus `bias` and `residual`";
  let description = [{
    Every GPU gets the same bits. The addends count once, not once for each GPU.
  }];
  let arguments = (ins Graph_Rows:$input, Optional<Graph_Weight>:$bias,
                       Optional<Graph_Rows>:$residual);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = [{
    $input (`bias` `(` $bias^ `)`)? (`residual` `(` $residual^ `)`)? attr-dict `:`
    functional-type(operands, results)
  }];
}

def Graph_AllGatherOp : Graph_ValueOp<"all_gather"> {
  let summary = "All GPUs' inputs side by side, cut to the result's width, plus `residual`";
  let description = [{
    The cut drops the columns that only fill up the last shares.
  }];
  let arguments = (ins Graph_Rows:$input, Optional<Graph_Rows>:$residual);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = [{
    $input (`residual` `(` $residual^ `)`)? attr-dict `:` functional-type(operands, results)
  }];
}

def Graph_NetworkOp
    : Graph_Op<"network", [IsolatedFromAbove, NoRegionArguments, NoTerminator, SingleBlock]> {
  let summary = "A function from named tensors to named tensors";
  let description = [{
    It has no rows, cache or tokens. Its body holds inputs, weights, literals, linalg ops and at
    least one result.
  }];
  let regions = (region SizedRegion<1>:$graph);
  let assemblyFormat = "attr-dict-with-keyword $graph";
  let hasRegionVerifier = 1;
}

class Graph_NetworkMember<string mnemonic, list<Trait> traits = []>
    : Op<Graph_Dialect, mnemonic, traits # [HasParent<"NetworkOp">]>;

def Graph_InputOp : Graph_NetworkMember<"input"> {
  let summary = "A row-major tensor, bound by name at each launch";
  let description = [{
    Its name differs from those of the network's other inputs.
  }];
  let arguments = (ins StrAttr:$name);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = "$name attr-dict `:` type($result)";
}

def Graph_LiteralOp : Graph_NetworkMember<"literal", [Pure, AllTypesMatch<["value", "result"]>]> {
  let summary = "A tensor that the graph holds";
  let description = [{
    Unlike `arith.constant`, it may be unsigned. It becomes part of the artifact.
  }];
  let arguments = (ins Graph_Elements:$value);
  let results = (outs AnyStaticShapeTensor:$result);
  let assemblyFormat = "attr-dict $value";
}

def Graph_ResultOp : Graph_NetworkMember<"result"> {
  let summary = "An output, bound by name at each launch";
  let description = [{
    Its name differs from those of the network's other results.
  }];
  let arguments = (ins StrAttr:$name, AnyStaticShapeTensor:$value);
  let assemblyFormat = "$name $value attr-dict `:` type($value)";
}

def Graph_CheckedIndexOp : Op<Graph_Dialect, "checked_index", [Pure]> {
  let summary = "An index from data, for an axis of a constant extent";
  let description = [{
    It is for the body of a linalg op. A negative index counts from the end. One that is outside
    fails the run, and stands for 0.
  }];
  let arguments = (ins I64:$index, I64:$extent);
  let results = (outs I64:$result);
  let assemblyFormat = "$index `,` $extent attr-dict";
}
