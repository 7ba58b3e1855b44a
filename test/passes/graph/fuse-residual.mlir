// Ops that the checks do not name must be gone.
// RUN: mpk-opt %s --pass-pipeline='builtin.module(graph.model(mpk-fuse))' | FileCheck %s \
// RUN:   --implicit-check-not='{{arith\.|graph\.(rms_norm|layer_norm|activation|linear|rotary|attention)}}'

!rows = tensor<?x8xf32>
!matrix = tensor<8x8xbf16>
!vector = tensor<8xbf16>

// The linear may be on the right.
// CHECK-LABEL: graph.model
// CHECK: %[[X:.*]] = graph.embedding
// CHECK: graph.linear %[[X]], {{%[0-9]+}} activation silu residual(%[[X]]) :
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %l = graph.linear %x, %w : (!rows, !matrix) -> !rows
  %a = graph.activation silu %l : !rows
  %y = arith.addf %x, %a : !rows
  graph.output %y : !rows
}

// Or on the left, with an addend that was defined after it.
// CHECK-LABEL: graph.model
// CHECK: %[[X:.*]] = graph.embedding
// CHECK: %[[A:.*]] = graph.activation
// CHECK: graph.linear %[[X]], {{%[0-9]+}} residual(%[[A]]) :
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %l = graph.linear %x, %w : (!rows, !matrix) -> !rows
  %a = graph.activation silu %x : !rows
  %y = arith.addf %l, %a : !rows
  graph.output %y : !rows
}

// Of two linears, the right one takes the other.
// CHECK-LABEL: graph.model
// CHECK: %[[X:.*]] = graph.embedding
// CHECK: %[[L:.*]] = graph.linear %[[X]], {{%[0-9]+}} :
// CHECK: graph.linear %[[X]], {{%[0-9]+}} bias({{.*}}) residual(%[[L]]) :
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %v = graph.weight "v" : !matrix
  %b = graph.weight "b" : !vector
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %l = graph.linear %x, %w : (!rows, !matrix) -> !rows
  %r = graph.linear %x, %v bias(%b) : (!rows, !matrix, !vector) -> !rows
  %y = arith.addf %l, %r : !rows
  graph.output %y : !rows
}

// A linear takes one addend only.
// CHECK-LABEL: graph.model
// CHECK: %[[X:.*]] = graph.embedding
// CHECK: graph.linear %[[X]], {{%[0-9]+}} residual(%[[X]]) :
// CHECK: arith.addf
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %l = graph.linear %x, %w : (!rows, !matrix) -> !rows
  %s = arith.addf %x, %l : !rows
  %y = arith.addf %x, %s : !rows
  graph.output %y : !rows
}

// Not when the linear has another use.
// CHECK-LABEL: graph.model
// CHECK: graph.linear %{{[0-9]+, %[0-9]+}} :
// CHECK: arith.addf
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %l = graph.linear %x, %w : (!rows, !matrix) -> !rows
  %y = arith.addf %l, %l : !rows
  graph.output %y : !rows
}

// Experts take a residual.
// CHECK-LABEL: graph.model
// CHECK: %[[X:.*]] = graph.embedding
// CHECK: graph.linear
// CHECK: graph.experts {{.*}} residual(%[[X]]) :
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %u = graph.weight "u" : tensor<16x8xbf16>
  %d = graph.weight "d" : tensor<64x1xbf16>
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %l = graph.linear %x, %w : (!rows, !matrix) -> !rows
  %e = graph.experts %x, %l, %u, %d top_k 2 activation silu
      : (!rows, !rows, tensor<16x8xbf16>, tensor<64x1xbf16>) -> !rows
  %y = arith.addf %x, %e : !rows
  graph.output %y : !rows
}

// So does an RMS norm.
// CHECK-LABEL: graph.model
// CHECK: %[[X:.*]] = graph.embedding
// CHECK: %[[L:.*]] = graph.linear
// CHECK: graph.rms_norm %[[L]], {{.*}} residual(%[[X]] :
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %g = graph.weight "g" : tensor<8xbf16>
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %l = graph.linear %x, %w : (!rows, !matrix) -> !rows
  %n = graph.rms_norm %l, %g epsilon 1.0 : !rows, tensor<8xbf16>
  %y = arith.addf %x, %n : !rows
  graph.output %y : !rows
}

// A layer norm does not.
// CHECK-LABEL: graph.model
// CHECK: graph.layer_norm
// CHECK: arith.addf
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %g = graph.weight "g" : tensor<8xbf16>
  %b = graph.weight "b" : tensor<8xbf16>
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %n = graph.layer_norm %x, %g, %b epsilon 1.0 : !rows, tensor<8xbf16>, tensor<8xbf16>
  %y = arith.addf %x, %n : !rows
  graph.output %y : !rows
}
