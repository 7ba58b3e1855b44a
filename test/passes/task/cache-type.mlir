// Stored graphs rely on these types, and so do programs that lend their own caches.
// RUN: mpk-opt %s --mpk-tile='workers=2' | FileCheck %s

// CHECK: "attention.0.key_cache" cache : memref<2x16xbf16>
// CHECK: "attention.1.key_cache" cache : memref<2x16xf32>
// CHECK: "attention.2.key_cache" cache group 1 : memref<2x16xbf16>

// The states are operands, which can be edited.
// RUN: mpk-opt %s --mpk-start-program='workers=2' --mpk-add-states -o %t.states
// RUN: FileCheck %s --check-prefix=STATES < %t.states
// STATES: %[[KEYS:.*]] = graph.state "attention.0.key_cache" group 0 : !graph.paged<tensor<2x16xbf16>>
// STATES-NEXT: %[[VALUES:.*]] = graph.state "attention.0.value_cache" group 0
// STATES-NEXT: graph.attention {{.*}} key_cache(%[[KEYS]]) value_cache(%[[VALUES]])
// RUN: sed 's/paged<tensor<2x16xf32/paged<tensor<2x16xbf16/g' %t.states \
// RUN:   | mpk-opt --cse --mpk-add-states --mpk-choose-tiles --mpk-lower-graph \
// RUN:   | FileCheck %s --check-prefix=EDITED
// EDITED: "attention.1.key_cache" cache : memref<2x16xbf16>
// RUN: sed 's/paged<tensor<2x16/paged<tensor<1x16/g' %t.states | not mpk-opt 2>&1 \
// RUN:   | FileCheck %s --check-prefix=HEADS
// HEADS: expected caches of 'tensor<2x16xbf16>', found 'tensor<1x16xbf16>'
// RUN: not mpk-opt %s --mpk-start-program --mpk-choose-tiles 2>&1 | FileCheck %s --check-prefix=NONE
// NONE: a graph.attention has no caches; mpk-add-states gives it those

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
  %c = graph.attention %b, %n, %k head_size 16 scale 0.25 window 4 narrow_cache
      : (tensor<?x32xf32>, tensor<?x32xf32>, tensor<?x32xf32>) -> tensor<?x32xf32>
  graph.output %c : tensor<?x32xf32>
}
