// RUN: mpk-opt %s --pass-pipeline='builtin.module(graph.model(mpk-fuse))' \
// RUN:   --mlir-print-debuginfo --mlir-print-local-scope > %t
// RUN: FileCheck %s < %t
// RUN: mpk-opt %t --pass-pipeline='builtin.module(graph.model(mpk-fuse))' \
// RUN:   --mlir-print-debuginfo --mlir-print-local-scope | diff %t -

!rows = tensor<?x8xf32>
!matrix = tensor<8x8xbf16>
!vector = tensor<8xbf16>

// A layer becomes seven ops in the order of their use, with their own locations. Dead ops go,
// dead users do not hinder fusion, and equal weights merge.
// CHECK:      graph.model context 8 {
// CHECK-NEXT: graph.tokens
// CHECK-NEXT: %[[W:.*]] = graph.weight "w"
// CHECK-NEXT: %[[X:.*]] = graph.embedding
// CHECK-NEXT: %[[G:.*]] = graph.weight "g"
// CHECK-NEXT: %[[Q:.*]] = graph.linear %[[X]], %[[W]] norm(%[[G]]) {{.*}} loc("q")
// CHECK-NEXT: graph.weight "k"
// CHECK-NEXT: %[[K:.*]] = graph.linear %[[X]], {{.*}} norm(%[[G]]) {{.*}} loc("k")
// CHECK-NEXT: graph.weight "v"
// CHECK-NEXT: %[[V:.*]] = graph.linear %[[X]], {{.*}} norm(%[[G]]) {{.*}} loc("v")
// CHECK-NEXT: %[[A:.*]] = graph.attention %[[Q]], %[[K]], %[[V]] {{.*}} rotary {{.*}} loc("heads")
// CHECK-NEXT: %[[O:.*]] = graph.linear %[[A]], %[[W]] residual(%[[X]]) {{.*}} loc("o")
// CHECK-NEXT: %[[U:.*]] = graph.linear %[[O]], %[[W]] norm({{.*}} gate({{.*}} silu {{.*}} loc("up")
// CHECK-NEXT: %[[D:.*]] = graph.linear %[[U]], %[[W]] residual(%[[O]]) {{.*}} loc("down")
// CHECK-NEXT: graph.output %[[D]]
graph.model context 8 {
  %unused = graph.weight "unused" : !matrix
  %wv = graph.weight "v" : !matrix
  %wk = graph.weight "k" : !matrix
  %w = graph.weight "w" : !matrix
  %w_again = graph.weight "w" : !matrix
  %g = graph.weight "g" : !vector
  %t = graph.tokens : tensor<?xi32>
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %n = graph.rms_norm %x, %g epsilon 1.0e-6 : !rows, !vector
  %v = graph.linear %n, %wv : (!rows, !matrix) -> !rows loc("v")
  %k = graph.linear %n, %wk : (!rows, !matrix) -> !rows loc("k")
  %q = graph.linear %n, %w_again : (!rows, !matrix) -> !rows loc("q")
  %q_turned = graph.rotary %q head_size 4 <theta = 10.0> : !rows
  %k_turned = graph.rotary %k head_size 4 <theta = 10.0> : !rows
  %heads = graph.attention %q_turned, %k_turned, %v head_size 4 scale 0.5
      : (!rows, !rows, !rows) -> !rows loc("heads")
  %o = graph.linear %heads, %w : (!rows, !matrix) -> !rows loc("o")
  %dead = arith.mulf %n, %o : !rows
  %also_dead = graph.linear %dead, %unused : (!rows, !matrix) -> !rows
  %x1 = arith.addf %x, %o : !rows
  %n1 = graph.rms_norm %x1, %g epsilon 1.0e-6 : !rows, !vector
  %gate = graph.linear %n1, %wk : (!rows, !matrix) -> !rows
  %silu = graph.activation silu %gate : !rows
  %up = graph.linear %n1, %w : (!rows, !matrix) -> !rows loc("up")
  %gated = arith.mulf %silu, %up : !rows
  %down = graph.linear %gated, %w : (!rows, !matrix) -> !rows loc("down")
  %x2 = arith.addf %x1, %down : !rows
  graph.output %x2 : !rows
}
