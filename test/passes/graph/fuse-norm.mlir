// Ops that the checks do not name must be gone.
// RUN: mpk-opt %s --pass-pipeline='builtin.module(graph.model(mpk-fuse))' | FileCheck %s \
// RUN:   --implicit-check-not='{{arith\.|graph\.(rms_norm|layer_norm|activation|linear|rotary|attention)}}'

!rows = tensor<?x8xf32>
!matrix = tensor<8x8xbf16>
!vector = tensor<8xbf16>
!head = tensor<4xbf16>

// A norm of the whole row goes into each linear that reads it.
// CHECK-LABEL: graph.model
// CHECK: %[[X:.*]] = graph.embedding
// CHECK: %[[G:.*]] = graph.weight "g"
// CHECK: graph.linear %[[X]], {{%[0-9]+}} norm(%[[G]]) epsilon 2.5
// CHECK: graph.linear %[[X]], {{%[0-9]+}} norm(%[[G]]) epsilon 2.5
// CHECK: graph.attention {{.*}} scale 5.000000e-01 :
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %v = graph.weight "v" : !matrix
  %g = graph.weight "g" : !vector
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %n = graph.rms_norm %x, %g epsilon 2.5 : !rows, !vector
  %q = graph.linear %n, %w : (!rows, !matrix) -> !rows
  %k = graph.linear %n, %v : (!rows, !matrix) -> !rows
  %y = graph.attention %q, %k, %x head_size 4 scale 0.5 : (!rows, !rows, !rows) -> !rows
  graph.output %y : !rows
}

// A norm of groups stays.
// CHECK-LABEL: graph.model
// CHECK: graph.rms_norm
// CHECK: graph.linear %{{[0-9]+, %[0-9]+}} :
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %h = graph.weight "h" : !head
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %n = graph.rms_norm %x, %h epsilon 1.0 : !rows, !head
  %y = graph.linear %n, %w : (!rows, !matrix) -> !rows
  graph.output %y : !rows
}

// A norm that something else needs stays.
// CHECK-LABEL: graph.model
// CHECK: %[[N:.*]] = graph.rms_norm
// CHECK: graph.linear %[[N]], {{%[0-9]+}} residual(%[[N]]) :
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %g = graph.weight "g" : !vector
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %n = graph.rms_norm %x, %g epsilon 1.0 : !rows, !vector
  %l = graph.linear %n, %w : (!rows, !matrix) -> !rows
  %y = arith.addf %n, %l : !rows
  graph.output %y : !rows
}

// Of two norms, the second is fused.
// CHECK-LABEL: graph.model
// CHECK: %[[X:.*]] = graph.embedding
// CHECK: %[[N:.*]] = graph.rms_norm %[[X]], {{.*}} epsilon 1.0
// CHECK: graph.linear %[[N]], {{.*}} epsilon 2.0
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %g = graph.weight "g" : !vector
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %n = graph.rms_norm %x, %g epsilon 1.0 : !rows, !vector
  %m = graph.rms_norm %n, %g epsilon 2.0 : !rows, !vector
  %y = graph.linear %m, %w : (!rows, !matrix) -> !rows
  graph.output %y : !rows
}

// A layer norm brings its bias.
// CHECK-LABEL: graph.model
// CHECK: %[[X:.*]] = graph.embedding
// CHECK: %[[B:.*]] = graph.weight "b"
// CHECK: graph.linear %[[X]], {{.*}} norm({{.*}} norm_bias(%[[B]]) :
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %g = graph.weight "g" : tensor<8xbf16>
  %b = graph.weight "b" : tensor<8xbf16>
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %n = graph.layer_norm %x, %g, %b epsilon 1.0 : !rows, tensor<8xbf16>, tensor<8xbf16>
  %y = graph.linear %n, %w : (!rows, !matrix) -> !rows
  graph.output %y : !rows
}

// An RMS norm brings its unit offset.
// CHECK-LABEL: graph.model
// CHECK: %[[X:.*]] = graph.embedding
// CHECK: graph.linear %[[X]], {{.*}} norm({{.*}} unit_offset :
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %g = graph.weight "g" : tensor<8xbf16>
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %n = graph.rms_norm %x, %g epsilon 1.0 unit_offset : !rows, tensor<8xbf16>
  %y = graph.linear %n, %w : (!rows, !matrix) -> !rows
  graph.output %y : !rows
}

// A router takes a copy of the norm that its experts read, so that the two can run side by side.
// CHECK-LABEL: graph.model
// CHECK: %[[X:.*]] = graph.embedding
// CHECK: %[[N:.*]] = graph.rms_norm %[[X]]
// CHECK: %[[L:.*]] = graph.linear %[[X]], {{.*}} norm(
// CHECK: graph.experts %[[N]], %[[L]],
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %g = graph.weight "g" : tensor<8xbf16>
  %u = graph.weight "u" : tensor<16x8xbf16>
  %d = graph.weight "d" : tensor<64x1xbf16>
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %n = graph.rms_norm %x, %g epsilon 1.0 : !rows, tensor<8xbf16>
  %l = graph.linear %n, %w : (!rows, !matrix) -> !rows
  %y = graph.experts %n, %l, %u, %d top_k 2 activation silu
      : (!rows, !rows, tensor<16x8xbf16>, tensor<64x1xbf16>) -> !rows
  graph.output %y : !rows
}
