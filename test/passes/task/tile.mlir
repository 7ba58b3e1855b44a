// RUN: mpk-opt %s --mpk-tile='workers=4 max-rows=16' | FileCheck %s
// RUN: mpk-opt %s --mpk-tile='workers=4 precise max-context=100' | FileCheck %s --check-prefix=PRECISE
// RUN: mpk-opt %s --mpk-pipeline='workers=4 target=l4' | FileCheck %s --check-prefix=PIPELINE
// RUN: not mpk-opt %s --mpk-tile='workers=59 target=l4' 2>&1 | FileCheck %s --check-prefix=WORKERS

// CHECK: graph.model
// CHECK: task.program {{.*}} workers 4 max_rows 16 max_context 2048 page_size 16 {
// CHECK: task.run %embedding[0:64, 0:1]{{$}}
// The three projections share the workers by their bytes.
// CHECK: task.run %q[0:64, 0:1]
// CHECK: task.run %q[64:128, 0:1]
// CHECK: task.run %k[0:64, 0:1]
// CHECK: task.run %v[0:64, 0:1]
// CHECK: rotary frequencies(dense<[1.000000e+00, 0.562341332,
// CHECK: "attention.0.key_cache" cache : memref<2x32xbf16>
// Its only user would round it to bf16 anyway.
// CHECK: "attention.0.output" scratch : memref<16x128xbf16>
// CHECK: attention({{.*}}) {queries = 32 : i64, run = 256 : i64, scale = 2.500000e-01 : f32, splits = 2 : i64, tile = 256 : i64}
// CHECK-COUNT-4: task.run %attention.0[
// CHECK-COUNT-4: task.run %attention.0.merge[
// CHECK: "head.output" output : memref<16x1001xf32>
// CHECK: task.run %head[0:250, 0:1]
// CHECK: task.run %head[750:1001, 0:1]
// CHECK: task.run %candidates[1:2, 0:1]
// CHECK: task.run %token[0:1, 0:1]

// PRECISE: "attention.0.key_cache" cache : memref<2x32xf32>
// PRECISE: "attention.0.output" scratch : memref<64x128xf32>
// PRECISE: splits = 1
// PRECISE-NOT: attention_merge

// PIPELINE: name = "l4"
// PIPELINE: "embedding.output" scratch at 0
// PIPELINE: task.run %token[0:1, 0:1] on {{[0-3]}} waits(

// WORKERS: error: --workers is 59, but each needs an SM of its own; l4 takes 1 to 58

!x = tensor<?x64xf32>
!heads = tensor<?x128xf32>
graph.model context 2048 {
  %tokens = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<1001x64xbf16>
  %wq = graph.weight "q.weight" : tensor<128x64xbf16>
  %wk = graph.weight "k.weight" : tensor<64x64xbf16>
  %wv = graph.weight "v.weight" : tensor<64x64xbf16>
  %wo = graph.weight "o.weight" : tensor<1001x128xbf16>
  %x = graph.embedding %tokens, %table : (tensor<?xi32>, tensor<1001x64xbf16>) -> !x
  %q = graph.linear %x, %wq : (!x, tensor<128x64xbf16>) -> !heads
  %k = graph.linear %x, %wk : (!x, tensor<64x64xbf16>) -> !x
  %v = graph.linear %x, %wv : (!x, tensor<64x64xbf16>) -> !x
  %a = graph.attention %q, %k, %v head_size 32 scale 0.25 rotary <theta = 1.0e4>
      : (!heads, !x, !x) -> !heads
  %logits = graph.linear %a, %wo : (!heads, tensor<1001x128xbf16>) -> tensor<?x1001xf32>
  graph.output %logits : tensor<?x1001xf32>
}
