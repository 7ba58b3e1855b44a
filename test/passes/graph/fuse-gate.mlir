// Ops that the checks do not name must be gone.
// RUN: mpk-opt %s --pass-pipeline='builtin.module(graph.model(mpk-fuse))' | FileCheck %s \
// RUN:   --implicit-check-not='{{arith\.|graph\.(rms_norm|layer_norm|activation|linear|rotary|attention)}}'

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

// Quantised matrices of one format share a task.
// CHECK-LABEL: graph.model
// CHECK: graph.linear {{.*}} gate(
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %c = graph.weight "c" : tensor<1x8xi32>
  %s = graph.weight "s" : tensor<1x8xf16>
  %p = graph.dequantize "p"(%c, %s)
      {scheme = "gptq", code = "int4", rows = 8, depth = 8, group = 8}
      : (tensor<1x8xi32>, tensor<1x8xf16>) -> tensor<8x8xf32>
  %q = graph.dequantize "q"(%c, %s)
      {scheme = "gptq", code = "int4", rows = 8, depth = 8, group = 8}
      : (tensor<1x8xi32>, tensor<1x8xf16>) -> tensor<8x8xf32>
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %l = graph.linear %x, %p : (!rows, tensor<8x8xf32>) -> !rows
  %m = graph.linear %x, %q : (!rows, tensor<8x8xf32>) -> !rows
  %y = arith.mulf %l, %m : !rows
  graph.output %y : !rows
}

// Reordered ones stay apart, since each may have an order of its own.
// CHECK-LABEL: graph.model
// CHECK: graph.linear %{{[0-9]+, %[0-9]+}} :
// CHECK: graph.linear %{{[0-9]+, %[0-9]+}} :
// CHECK: arith.mulf
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %c = graph.weight "c" : tensor<1x8xi32>
  %s = graph.weight "s" : tensor<1x8xf16>
  %o = graph.weight "o" : tensor<8xi32>
  %p = graph.dequantize "p"(%c, %s, %o)
      {scheme = "gptq", code = "int4", rows = 8, depth = 8, group = 8, reordered = true}
      : (tensor<1x8xi32>, tensor<1x8xf16>, tensor<8xi32>) -> tensor<8x8xf32>
  %q = graph.dequantize "q"(%c, %s, %o)
      {scheme = "gptq", code = "int4", rows = 8, depth = 8, group = 8, reordered = true}
      : (tensor<1x8xi32>, tensor<1x8xf16>, tensor<8xi32>) -> tensor<8x8xf32>
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %l = graph.linear %x, %p : (!rows, tensor<8x8xf32>) -> !rows
  %m = graph.linear %x, %q : (!rows, tensor<8x8xf32>) -> !rows
  %y = arith.mulf %l, %m : !rows
  graph.output %y : !rows
}

// So do those of two formats.
// CHECK-LABEL: graph.model
// CHECK: graph.linear %{{[0-9]+, %[0-9]+}} :
// CHECK: graph.linear %{{[0-9]+, %[0-9]+}} :
// CHECK: arith.mulf
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %c = graph.weight "c" : tensor<1x8xi32>
  %s = graph.weight "s" : tensor<1x8xf16>
  %p = graph.dequantize "p"(%c, %s)
      {scheme = "gptq", code = "int4", rows = 8, depth = 8, group = 8}
      : (tensor<1x8xi32>, tensor<1x8xf16>) -> tensor<8x8xf32>
  %q = graph.dequantize "q"(%c, %s)
      {scheme = "gptq_v2", code = "int4", rows = 8, depth = 8, group = 8}
      : (tensor<1x8xi32>, tensor<1x8xf16>) -> tensor<8x8xf32>
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %l = graph.linear %x, %p : (!rows, tensor<8x8xf32>) -> !rows
  %m = graph.linear %x, %q : (!rows, tensor<8x8xf32>) -> !rows
  %y = arith.mulf %l, %m : !rows
  graph.output %y : !rows
}

// So do a quantised and a stored one.
// CHECK-LABEL: graph.model
// CHECK: graph.linear %{{[0-9]+, %[0-9]+}} :
// CHECK: graph.linear %{{[0-9]+, %[0-9]+}} :
// CHECK: arith.mulf
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %c = graph.weight "c" : tensor<1x8xi32>
  %s = graph.weight "s" : tensor<1x8xf16>
  %p = graph.dequantize "p"(%c, %s)
      {scheme = "gptq", code = "int4", rows = 8, depth = 8, group = 8}
      : (tensor<1x8xi32>, tensor<1x8xf16>) -> tensor<8x8xf32>
  %q = graph.weight "q" : tensor<8x8xf32>
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %l = graph.linear %x, %p : (!rows, tensor<8x8xf32>) -> !rows
  %m = graph.linear %x, %q : (!rows, tensor<8x8xf32>) -> !rows
  %y = arith.mulf %l, %m : !rows
  graph.output %y : !rows
}

// Norms that differ only in their unit offset are two inputs.
// CHECK-LABEL: graph.model
// CHECK: graph.linear {{.*}} unit_offset :
// CHECK: graph.linear {{.*}} epsilon 1.000000e+00 :
// CHECK: arith.mulf
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %g = graph.weight "g" : tensor<8xbf16>
  %v = graph.weight "v" : !matrix
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %n = graph.rms_norm %x, %g epsilon 1.0 unit_offset : !rows, tensor<8xbf16>
  %o = graph.rms_norm %x, %g epsilon 1.0 : !rows, tensor<8xbf16>
  %l = graph.linear %n, %w : (!rows, !matrix) -> !rows
  %m = graph.linear %o, %v : (!rows, !matrix) -> !rows
  %y = arith.mulf %l, %m : !rows
  graph.output %y : !rows
}

// So are those that differ only in their bias.
// CHECK-LABEL: graph.model
// CHECK: graph.linear {{.*}} norm_bias(
// CHECK: graph.linear {{.*}} norm_bias(
// CHECK: arith.mulf
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %g = graph.weight "g" : tensor<8xbf16>
  %b = graph.weight "b" : tensor<8xbf16>
  %v = graph.weight "v" : !matrix
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %n = graph.layer_norm %x, %g, %b epsilon 1.0 : !rows, tensor<8xbf16>, tensor<8xbf16>
  %o = graph.layer_norm %x, %g, %g epsilon 1.0 : !rows, tensor<8xbf16>, tensor<8xbf16>
  %l = graph.linear %n, %w : (!rows, !matrix) -> !rows
  %m = graph.linear %o, %v : (!rows, !matrix) -> !rows
  %y = arith.mulf %l, %m : !rows
  graph.output %y : !rows
}

// A gate brings its cap.
// CHECK-LABEL: graph.model
// CHECK: graph.linear {{.*}} gate({{.*}} activation soft_cap cap 3.0
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %v = graph.weight "v" : !matrix
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %k = graph.linear %x, %w : (!rows, !matrix) -> !rows
  %l = graph.activation soft_cap %k cap 3.0 : !rows
  %m = graph.linear %x, %v : (!rows, !matrix) -> !rows
  %y = arith.mulf %l, %m : !rows
  graph.output %y : !rows
}
