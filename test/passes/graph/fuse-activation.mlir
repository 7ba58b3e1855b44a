// Ops that the checks do not name must be gone.
// RUN: mpk-opt %s --pass-pipeline='builtin.module(graph.model(mpk-fuse))' | FileCheck %s \
// RUN:   --implicit-check-not='{{arith\.|graph\.(rms_norm|activation|linear|rotary|attention)}}'

!rows = tensor<?x8xf32>
!matrix = tensor<8x8xbf16>
!vector = tensor<8xbf16>

// An activation goes into its linear.
// CHECK-LABEL: graph.model
// CHECK: %[[X:.*]] = graph.embedding
// CHECK: graph.linear %[[X]], {{%[0-9]+}} bias({{%[0-9]+}}) activation relu :
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %b = graph.weight "b" : !vector
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %l = graph.linear %x, %w bias(%b) : (!rows, !matrix, !vector) -> !rows
  %y = graph.activation relu %l : !rows
  graph.output %y : !rows
}

// A second activation stays.
// CHECK-LABEL: graph.model
// CHECK: %[[X:.*]] = graph.embedding
// CHECK: graph.linear %[[X]], {{%[0-9]+}} activation relu :
// CHECK: graph.activation silu
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %l = graph.linear %x, %w : (!rows, !matrix) -> !rows
  %a = graph.activation relu %l : !rows
  %y = graph.activation silu %a : !rows
  graph.output %y : !rows
}

// So does one whose input has another user.
// CHECK-LABEL: graph.model
// CHECK: graph.linear %{{[0-9]+, %[0-9]+}} :
// CHECK: graph.activation silu
// CHECK: arith.mulf
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %l = graph.linear %x, %w : (!rows, !matrix) -> !rows
  %a = graph.activation silu %l : !rows
  %y = arith.mulf %a, %l : !rows
  graph.output %y : !rows
}

// So does one after a residual.
// CHECK-LABEL: graph.model
// CHECK: %[[X:.*]] = graph.embedding
// CHECK: graph.linear %[[X]], {{%[0-9]+}} residual(%[[X]]) :
// CHECK: graph.activation silu
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %l = graph.linear %x, %w : (!rows, !matrix) -> !rows
  %s = arith.addf %x, %l : !rows
  %y = graph.activation silu %s : !rows
  graph.output %y : !rows
}

// A soft cap brings its bound.
// CHECK-LABEL: graph.model
// CHECK: graph.linear {{.*}} activation soft_cap cap 3.0
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %l = graph.linear %x, %w : (!rows, !matrix) -> !rows
  %y = graph.activation soft_cap %l cap 3.0 : !rows
  graph.output %y : !rows
}

// A scale brings its factor, and the residual is added after it.
// CHECK-LABEL: graph.model
// CHECK: graph.linear {{.*}} activation scale factor 2.5{{.*}} residual(
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %l = graph.linear %x, %w : (!rows, !matrix) -> !rows
  %s = graph.activation scale %l factor 2.5 : !rows
  %y = arith.addf %x, %s : !rows
  graph.output %y : !rows
}
