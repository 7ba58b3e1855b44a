// RUN: mpk-opt %s --mpk-tile='workers=2' --split-input-file --verify-diagnostics | FileCheck %s

// CHECK: task.program
// CHECK-NOT: silu
// CHECK: "relu" pointwise(input = %embedding.output, output = %relu.output) {activation = "relu"}
// CHECK: "mul" pointwise(input = %relu.output, factor = %embedding.output,
// CHECK: "add" pointwise(input = %mul.output, addend = %embedding.output,
// CHECK: task.run %gain_0[0:2, 0:64]
// CHECK: task.run %gain_0[2:4, 0:64]
// A norm cannot choose the output's rows, so a copy does.
// CHECK: "select.output" output
!x = tensor<?x64xf32>
graph.model context 64 {
  %tokens = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<64x64xf16>
  %x = graph.embedding %tokens, %table : (tensor<?xi32>, tensor<64x64xf16>) -> !x
  %gain = graph.weight "gain" : tensor<16xf32>
  %unused = graph.activation silu %x : !x
  %relu = graph.activation relu %x : !x
  %product = arith.mulf %relu, %x : !x
  %sum = arith.addf %product, %x : !x
  %logits = graph.rms_norm %sum, %gain epsilon 1.0e-6 : !x, tensor<16xf32>
  graph.output %logits : !x
}

// -----

!x = tensor<?x64xf32>
graph.model context 64 {
  %tokens = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<64x64xf16>
  %x = graph.embedding %tokens, %table : (tensor<?xi32>, tensor<64x64xf16>) -> !x
  // expected-error @+1 {{this rotary did not fuse into an attention}}
  %turned = graph.rotary %x head_size 16 <theta = 1.0e4> : !x
  graph.output %turned : !x
}

// -----

// expected-error @+1 {{expected a module that holds one graph.model or graph.network, and no more}}
module {
}
