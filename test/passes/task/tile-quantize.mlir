// RUN: mpk-opt %s --mpk-tile='workers=2 max-rows=8 quantize=int4' | mpk-opt | FileCheck %s
// RUN: mpk-opt %s --mpk-tile='workers=2 max-rows=8' | FileCheck %s --check-prefix=PLAIN \
// RUN:   --implicit-check-not=packing
// RUN: not mpk-opt %s --mpk-tile='quantize=int2' 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// CHECK: task.program {{.*}} quantize "int4" {
// The embedding and the router read their weights as they are stored.
// CHECK: embedding(table = %table,
// CHECK: task.buffer "r" weight : memref<4x32xbf16>
// CHECK: task.buffer "u.int4" weight sources ["u", tensor<256x32xbf16>] packing {code = "int4"
// CHECK: experts_up({{.*}}weight = %u.int4,
// CHECK: experts_down({{.*}}weight = %d.int4,
// A tied head has a rounded copy.
// CHECK: task.buffer "table.int4" weight sources ["table", tensor<32x32xbf16>] packing
// CHECK: linear({{.*}}weight = %table.int4,

// PLAIN: experts_up({{.*}}weight = %u,
// PLAIN: linear({{.*}}weight = %table,

// UNKNOWN: --quantize is 'int2'; expected int8, int4 or fp8

!rows = tensor<?x32xf32>
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<32x32xbf16>
  %r = graph.weight "r" : tensor<4x32xbf16>
  %u = graph.weight "u" : tensor<256x32xbf16>
  %d = graph.weight "d" : tensor<128x32xbf16>
  %x = graph.embedding %t, %table : (tensor<?xi32>, tensor<32x32xbf16>) -> !rows
  %l = graph.linear %x, %r : (!rows, tensor<4x32xbf16>) -> tensor<?x4xf32>
  %e = graph.experts %x, %l, %u, %d top_k 2 normalises activation silu
      : (!rows, tensor<?x4xf32>, tensor<256x32xbf16>, tensor<128x32xbf16>) -> !rows
  %y = graph.linear %e, %table : (!rows, tensor<32x32xbf16>) -> !rows
  graph.output %y : !rows
}
