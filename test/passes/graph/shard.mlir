// RUN: mpk-opt %s --pass-pipeline='builtin.module(graph.model(mpk-shard{tensor-parallel=4}))' \
// RUN:   --split-input-file --verify-diagnostics | FileCheck %s

// One KV head goes to all GPUs. They share its three queries, so the last has no head.
// CHECK-LABEL: graph.model context 1
// CHECK-DAG: %[[TABLE:.*]] = graph.share "table" {{.*}} axis 0 blocks 1 [0, 8, 8, 16, 16, 24, 24, 30]
// CHECK-DAG: graph.share "q" {{.*}} axis 0 blocks 1 [0, 8, 8, 16, 16, 24, 24, 24] {{.*}} -> tensor<8x16xf32>
// CHECK-DAG: graph.share "k" {{.*}} axis 0 blocks 1 [0, 8, 0, 8, 0, 8, 0, 0]
// CHECK-DAG: graph.share "o" {{.*}} axis 1 blocks 1 [0, 8, 8, 16, 16, 24, 24, 24] {{.*}} -> tensor<16x8xf32>
// CHECK: graph.embedding %{{.*}}, %[[TABLE]]
// CHECK-NEXT: %[[X:.*]] = graph.all_reduce
// CHECK: graph.attention {{.*}} -> tensor<?x8xf32>
// CHECK-NEXT: %[[PART:.*]] = graph.linear %{{[0-9]+}}, %{{[0-9]+}} :
// CHECK-NEXT: graph.all_reduce %[[PART]] bias(%{{.*}}) residual(%[[X]])
// CHECK-NEXT: graph.linear %{{.*}}, %[[TABLE]] {{.*}} -> tensor<?x8xf32>
// CHECK-NEXT: graph.all_gather {{.*}} -> tensor<?x30xf32>
!rows = tensor<?x16xf32>
graph.model context 1 {
  %tokens = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<30x16xf32>
  %wq = graph.weight "q" : tensor<24x16xf32>
  %wk = graph.weight "k" : tensor<8x16xf32>
  %wv = graph.weight "v" : tensor<8x16xf32>
  %wo = graph.weight "o" : tensor<16x24xf32>
  %bias = graph.weight "bias" : tensor<16xf32>
  %x = graph.embedding %tokens, %table : (tensor<?xi32>, tensor<30x16xf32>) -> !rows
  %q = graph.linear %x, %wq : (!rows, tensor<24x16xf32>) -> tensor<?x24xf32>
  %k = graph.linear %x, %wk : (!rows, tensor<8x16xf32>) -> tensor<?x8xf32>
  %v = graph.linear %x, %wv : (!rows, tensor<8x16xf32>) -> tensor<?x8xf32>
  %a = graph.attention %q, %k, %v head_size 8 scale 1.0
      : (tensor<?x24xf32>, tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x24xf32>
  %y = graph.linear %a, %wo bias(%bias) residual(%x)
      : (tensor<?x24xf32>, tensor<16x24xf32>, tensor<16xf32>, !rows) -> !rows
  %logits = graph.linear %y, %table : (!rows, tensor<30x16xf32>) -> tensor<?x30xf32>
  graph.output %logits : tensor<?x30xf32>
}

// -----

// Every expert is cut alike, and the router stays whole.
// CHECK-LABEL: graph.model context 2
// CHECK-NOT: graph.share "router"
// CHECK: graph.share "gate_up" {{.*}} axis 0 blocks 6 [0, 2, 2, 4, 4, 6, 6, 8] {{.*}} -> tensor<12x16xf32>
// CHECK: graph.share "down" {{.*}} axis 1 blocks 1 [0, 2, 2, 4, 4, 6, 6, 8] {{.*}} -> tensor<48x2xf32>
// CHECK: graph.experts
// CHECK-NEXT: graph.all_reduce
!rows = tensor<?x16xf32>
graph.model context 2 {
  %tokens = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<30x16xf32>
  %wr = graph.weight "router" : tensor<3x16xf32>
  %up = graph.weight "gate_up" : tensor<48x16xf32>
  %down = graph.weight "down" : tensor<48x8xf32>
  %x = graph.embedding %tokens, %table : (tensor<?xi32>, tensor<30x16xf32>) -> !rows
  %r = graph.linear %x, %wr : (!rows, tensor<3x16xf32>) -> tensor<?x3xf32>
  %y = graph.experts %x, %r, %up, %down top_k 2 activation silu
      : (!rows, tensor<?x3xf32>, tensor<48x16xf32>, tensor<48x8xf32>) -> !rows
  graph.output %y : !rows
}

// -----

// expected-error @+1 {{this one has none}}
graph.model context 3 {
  %tokens = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<30x16xf32>
  %x = graph.embedding %tokens, %table : (tensor<?xi32>, tensor<30x16xf32>) -> tensor<?x16xf32>
  graph.output %x : tensor<?x16xf32>
}

// -----

graph.model context 4 {
  %tokens = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<30x16xf32>
  // expected-error @+1 {{a begin and an end, within a block of both tensors}}
  %own = graph.share "table" %table axis 0 blocks 1 [0, 8, 8, 30]
      : tensor<30x16xf32> -> tensor<15x16xf32>
  %x = graph.embedding %tokens, %own : (tensor<?xi32>, tensor<15x16xf32>) -> tensor<?x16xf32>
  graph.output %x : tensor<?x16xf32>
}
