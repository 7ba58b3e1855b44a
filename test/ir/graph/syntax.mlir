// RUN: mpk-opt %s > %t
// RUN: FileCheck %s < %t
// RUN: mpk-opt %t | diff %t -
// RUN: mpk-opt %s --mlir-print-op-generic | mpk-opt | diff %t -

!rows = tensor<?x8xf32>
!matrix = tensor<8x8xbf16>
!vector = tensor<8xf16>
!head = tensor<4xf32>
#llama3 = #graph.frequencies<theta = 5.0e5, factor = 8.0, low_turns = 1.0, high_turns = 4.0,
                             original_context = 64>

// CHECK: graph.model context 2048 {
graph.model context 2048 {
  // CHECK: %0 = graph.tokens : tensor<?xi32>
  %t = graph.tokens : tensor<?xi32>
  // CHECK: %1 = graph.weight "w" : tensor<8x8xbf16>
  %w = graph.weight "w" : !matrix
  %v = graph.weight "v" : !vector
  %h = graph.weight "h" : !head
  // CHECK: %4 = graph.embedding %0, %1 : (tensor<?xi32>, tensor<8x8xbf16>) -> tensor<?x8xf32>
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  // CHECK: graph.rms_norm %4, %3 epsilon 5.000000e-01 : tensor<?x8xf32>, tensor<4xf32>
  %norm = graph.rms_norm %x, %h epsilon 0.5 : !rows, !head
  // CHECK: graph.activation gelu_tanh %4 : tensor<?x8xf32>
  %gelu = graph.activation gelu_tanh %x : !rows
  // CHECK: graph.linear %4, %1 : (tensor<?x8xf32>, tensor<8x8xbf16>) -> tensor<?x8xf32>
  %plain = graph.linear %x, %w : (!rows, !matrix) -> !rows
  // CHECK: graph.linear %4, %1 bias(%2) norm(%2) epsilon 5.000000e-01 gate(%1) gate_bias(%2)
  // CHECK-SAME: activation silu residual(%4) :
  %fused = graph.linear %x, %w bias(%v) norm(%v) epsilon 0.5 gate(%w) gate_bias(%v)
      activation silu residual(%x)
      : (!rows, !matrix, !vector, !vector, !matrix, !vector, !rows) -> !rows
  // CHECK: graph.rotary %4 head_size 4 <theta = 1.000000e+04 : f64> : tensor<?x8xf32>
  %turned = graph.rotary %x head_size 4 <theta = 1.0e4> : !rows
  // CHECK: graph.attention %4, %4, %4 head_size 4 scale 5.000000e-01 :
  %heads = graph.attention %x, %x, %x head_size 4 scale 0.5 : (!rows, !rows, !rows) -> !rows
  // CHECK: graph.attention {{.*}} query_norm(%3) key_norm(%3) epsilon 5.000000e-01 rotary <theta
  // CHECK-SAME: high_turns = 4.000000e+00 : f64, original_context = 64 : i64> :
  %normed = graph.attention %x, %x, %x head_size 4 scale 0.5 query_norm(%h) key_norm(%h)
      epsilon 0.5 rotary #llama3 : (!rows, !rows, !rows, !head, !head) -> !rows
  %sum = arith.addf %x, %x : !rows
  %product = arith.mulf %sum, %x : !rows
  // CHECK: graph.output %13 : tensor<?x8xf32>
  graph.output %product : !rows
}
