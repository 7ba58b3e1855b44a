// Stored graphs rely on these types, and so do programs that lend their own caches.
// RUN: mpk-opt %s --mpk-tile='workers=2' | FileCheck %s

// CHECK: "attention.0.key_cache" cache : memref<2x16xbf16>
// CHECK: "attention.1.key_cache" cache : memref<2x16xf32>
graph.model context 16 {
  %tokens = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<32x32xbf16>
  %gain = graph.weight "gain" : tensor<32xbf16>
  %x = graph.embedding %tokens, %table : (tensor<?xi32>, tensor<32x32xbf16>) -> tensor<?x32xf32>
  %k = graph.linear %x, %table : (tensor<?x32xf32>, tensor<32x32xbf16>) -> tensor<?x32xf32>
  %a = graph.attention %k, %k, %k head_size 16 scale 0.25
      : (tensor<?x32xf32>, tensor<?x32xf32>, tensor<?x32xf32>) -> tensor<?x32xf32>
  %n = graph.rms_norm %k, %gain epsilon 1.0e-6 : tensor<?x32xf32>, tensor<32xbf16>
  %b = graph.attention %a, %n, %k head_size 16 scale 0.25
      : (tensor<?x32xf32>, tensor<?x32xf32>, tensor<?x32xf32>) -> tensor<?x32xf32>
  graph.output %b : tensor<?x32xf32>
}
