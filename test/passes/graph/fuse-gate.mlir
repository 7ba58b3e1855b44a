// Ops that the checks do not name must be gone.
// RUN: mpk-opt %s --pass-pipeline='builtin.module(graph.model(mpk-fuse))' | FileCheck %s \
// RUN:   --implicit-check-not='{{arith\.|graph\.(rms_norm|activation|linear|rotary|attention)}}'

!rows = tensor<?x8xf32>
!matrix = tensor<8x8xbf16>
!vector = tensor<8xbf16>
!other = tensor<8x8xf16>

// Each bias stays with its weight.
// CHECK-LABEL: graph.model
// CHECK: %[[X:.*]] = graph.embedding
// CHECK: %[[B:.*]] = graph.weight "b"
// CHECK: %[[V:.*]] = graph.weight "v"
// CHECK: %[[C:.*]] = graph.weight "c"
// CHECK: graph.linear %[[X]], {{%[0-9]+}} bias(%[[B]]) norm({{.*}} gate(%[[V]]) gate_bias(%[[C]])
// CHECK-SAME: activation silu :
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %v = graph.weight "v" : !matrix
  %b = graph.weight "b" : !vector
  %c = graph.weight "c" : !vector
  %g = graph.weight "g" : !vector
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %n = graph.rms_norm %x, %g epsilon 1.0 : !rows, !vector
  %gate = graph.linear %n, %v bias(%c) : (!rows, !matrix, !vector) -> !rows
  %a = graph.activation silu %gate : !rows
  %up = graph.linear %n, %w bias(%b) : (!rows, !matrix, !vector) -> !rows
  %y = arith.mulf %a, %up : !rows
  graph.output %y : !rows
}

// The gate may be on the right.
// CHECK-LABEL: graph.model
// CHECK: %[[X:.*]] = graph.embedding
// CHECK: %[[V:.*]] = graph.weight "v"
// CHECK: graph.linear %[[X]], {{%[0-9]+}} gate(%[[V]]) activation silu :
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %v = graph.weight "v" : !matrix
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %gate = graph.linear %x, %v : (!rows, !matrix) -> !rows
  %a = graph.activation silu %gate : !rows
  %up = graph.linear %x, %w : (!rows, !matrix) -> !rows
  %y = arith.mulf %up, %a : !rows
  graph.output %y : !rows
}

// Without an activation, the left operand is the gate.
// CHECK-LABEL: graph.model
// CHECK: %[[X:.*]] = graph.embedding
// CHECK: %[[V:.*]] = graph.weight "v"
// CHECK: graph.linear %[[X]], {{%[0-9]+}} gate(%[[V]]) :
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %v = graph.weight "v" : !matrix
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %gate = graph.linear %x, %v : (!rows, !matrix) -> !rows
  %up = graph.linear %x, %w : (!rows, !matrix) -> !rows
  %y = arith.mulf %gate, %up : !rows
  graph.output %y : !rows
}

// Not with different inputs.
// CHECK-LABEL: graph.model
// CHECK: graph.linear %{{[0-9]+, %[0-9]+}} :
// CHECK: graph.activation
// CHECK: graph.linear %{{[0-9]+, %[0-9]+}} :
// CHECK: arith.mulf
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %v = graph.weight "v" : !matrix
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %gate = graph.linear %x, %v : (!rows, !matrix) -> !rows
  %a = graph.activation silu %x : !rows
  %up = graph.linear %a, %w : (!rows, !matrix) -> !rows
  %y = arith.mulf %gate, %up : !rows
  graph.output %y : !rows
}

// Not with different norms.
// CHECK-LABEL: graph.model
// CHECK: %[[X:.*]] = graph.embedding
// CHECK: graph.linear %[[X]], {{%[0-9]+}} norm(
// CHECK: graph.linear %[[X]], {{%[0-9]+}} norm(
// CHECK: arith.mulf
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %v = graph.weight "v" : !matrix
  %c = graph.weight "c" : !vector
  %g = graph.weight "g" : !vector
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %n = graph.rms_norm %x, %g epsilon 1.0 : !rows, !vector
  %m = graph.rms_norm %x, %c epsilon 1.0 : !rows, !vector
  %gate = graph.linear %n, %v : (!rows, !matrix) -> !rows
  %up = graph.linear %m, %w : (!rows, !matrix) -> !rows
  %y = arith.mulf %gate, %up : !rows
  graph.output %y : !rows
}

// Not with different epsilons.
// CHECK-LABEL: graph.model
// CHECK: %[[X:.*]] = graph.embedding
// CHECK: graph.linear %[[X]], {{%[0-9]+}} norm(
// CHECK: graph.linear %[[X]], {{%[0-9]+}} norm(
// CHECK: arith.mulf
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %v = graph.weight "v" : !matrix
  %g = graph.weight "g" : !vector
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %n = graph.rms_norm %x, %g epsilon 1.0 : !rows, !vector
  %m = graph.rms_norm %x, %g epsilon 2.0 : !rows, !vector
  %gate = graph.linear %n, %v : (!rows, !matrix) -> !rows
  %up = graph.linear %m, %w : (!rows, !matrix) -> !rows
  %y = arith.mulf %gate, %up : !rows
  graph.output %y : !rows
}

// Not with different element types.
// CHECK-LABEL: graph.model
// CHECK: graph.linear %{{[0-9]+, %[0-9]+}} :
// CHECK: graph.linear %{{[0-9]+, %[0-9]+}} :
// CHECK: arith.mulf
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %u = graph.weight "u" : !other
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %gate = graph.linear %x, %u : (!rows, !other) -> !rows
  %up = graph.linear %x, %w : (!rows, !matrix) -> !rows
  %y = arith.mulf %gate, %up : !rows
  graph.output %y : !rows
}

// Not with two activations.
// CHECK-LABEL: graph.model
// CHECK: %[[X:.*]] = graph.embedding
// CHECK: graph.linear %[[X]], {{%[0-9]+}} activation silu :
// CHECK: graph.linear %[[X]], {{%[0-9]+}} activation silu :
// CHECK: arith.mulf
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %v = graph.weight "v" : !matrix
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %gate = graph.linear %x, %v : (!rows, !matrix) -> !rows
  %a = graph.activation silu %gate : !rows
  %up = graph.linear %x, %w : (!rows, !matrix) -> !rows
  %z = graph.activation silu %up : !rows
  %y = arith.mulf %a, %z : !rows
  graph.output %y : !rows
}

// Not when a factor has another user.
// CHECK-LABEL: graph.model
// CHECK: graph.linear %{{[0-9]+, %[0-9]+}} :
// CHECK: graph.linear %{{[0-9]+, %[0-9]+}} :
// CHECK: arith.mulf
// CHECK: arith.addf
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %v = graph.weight "v" : !matrix
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %gate = graph.linear %x, %v : (!rows, !matrix) -> !rows
  %up = graph.linear %x, %w : (!rows, !matrix) -> !rows
  %p = arith.mulf %gate, %up : !rows
  %y = arith.addf %p, %up : !rows
  graph.output %y : !rows
}
