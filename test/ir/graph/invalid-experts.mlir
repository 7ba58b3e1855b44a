// RUN: mpk-opt %s -split-input-file -verify-diagnostics

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<5x8xf32>
  %x = graph.embedding %t, %table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %w = graph.weight "w" : tensor<513x8xf32>
  %u = graph.weight "u" : tensor<16x8xf32>
  %d = graph.weight "d" : tensor<16x4xf32>
  %l = graph.linear %x, %w : (tensor<?x8xf32>, tensor<513x8xf32>) -> tensor<?x513xf32>
  // expected-error @below {{expected at most 512 experts, found 513}}
  %y = graph.experts %x, %l, %u, %d top_k 1 activation silu
      : (tensor<?x8xf32>, tensor<?x513xf32>, tensor<16x8xf32>, tensor<16x4xf32>) -> tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<5x8xf32>
  %x = graph.embedding %t, %table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %w = graph.weight "w" : tensor<2x8xf32>
  %u = graph.weight "u" : tensor<16x8xf32>
  %d = graph.weight "d" : tensor<16x4xf32>
  %l = graph.linear %x, %w : (tensor<?x8xf32>, tensor<2x8xf32>) -> tensor<?x2xf32>
  // expected-error @below {{expected a top_k of at most 2, found 3}}
  %y = graph.experts %x, %l, %u, %d top_k 3 activation silu
      : (tensor<?x8xf32>, tensor<?x2xf32>, tensor<16x8xf32>, tensor<16x4xf32>) -> tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<5x8xf32>
  %x = graph.embedding %t, %table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %w = graph.weight "w" : tensor<32x8xf32>
  %u = graph.weight "u" : tensor<16x8xf32>
  %d = graph.weight "d" : tensor<16x4xf32>
  %l = graph.linear %x, %w : (tensor<?x8xf32>, tensor<32x8xf32>) -> tensor<?x32xf32>
  // expected-error @below {{expected a top_k of at most 16, found 17}}
  %y = graph.experts %x, %l, %u, %d top_k 17 activation silu
      : (tensor<?x8xf32>, tensor<?x32xf32>, tensor<16x8xf32>, tensor<16x4xf32>) -> tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<5x8xf32>
  %x = graph.embedding %t, %table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %w = graph.weight "w" : tensor<2x8xf32>
  %u = graph.weight "u" : tensor<16x8xf32>
  %d = graph.weight "d" : tensor<16xf32>
  %l = graph.linear %x, %w : (tensor<?x8xf32>, tensor<2x8xf32>) -> tensor<?x2xf32>
  // expected-error @below {{expected a down of rank 2, found [16]}}
  %y = graph.experts %x, %l, %u, %d top_k 1 activation silu
      : (tensor<?x8xf32>, tensor<?x2xf32>, tensor<16x8xf32>, tensor<16xf32>) -> tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<5x8xf32>
  %x = graph.embedding %t, %table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %w = graph.weight "w" : tensor<2x8xf32>
  %u = graph.weight "u" : tensor<8x8xf32>
  %d = graph.weight "d" : tensor<16x4xf32>
  %l = graph.linear %x, %w : (tensor<?x8xf32>, tensor<2x8xf32>) -> tensor<?x2xf32>
  // expected-error @below {{expected a gate_up of shape [16, 8], found [8, 8]}}
  %y = graph.experts %x, %l, %u, %d top_k 1 activation silu
      : (tensor<?x8xf32>, tensor<?x2xf32>, tensor<8x8xf32>, tensor<16x4xf32>) -> tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<5x8xf32>
  %x = graph.embedding %t, %table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %w = graph.weight "w" : tensor<2x8xf32>
  %u = graph.weight "u" : tensor<16x8xf32>
  %d = graph.weight "d" : tensor<8x4xf32>
  %l = graph.linear %x, %w : (tensor<?x8xf32>, tensor<2x8xf32>) -> tensor<?x2xf32>
  // expected-error @below {{expected a down of shape [16, 4], found [8, 4]}}
  %y = graph.experts %x, %l, %u, %d top_k 1 activation silu
      : (tensor<?x8xf32>, tensor<?x2xf32>, tensor<16x8xf32>, tensor<8x4xf32>) -> tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<5x8xf32>
  %x = graph.embedding %t, %table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %n = graph.weight "n" : tensor<5x4xf32>
  %r = graph.embedding %t, %n : (tensor<?xi32>, tensor<5x4xf32>) -> tensor<?x4xf32>
  %w = graph.weight "w" : tensor<2x8xf32>
  %u = graph.weight "u" : tensor<16x8xf32>
  %d = graph.weight "d" : tensor<16x4xf32>
  %l = graph.linear %x, %w : (tensor<?x8xf32>, tensor<2x8xf32>) -> tensor<?x2xf32>
  // expected-error @below {{expected a residual of width 8, found 4}}
  %y = graph.experts %x, %l, %u, %d top_k 1 activation silu residual(%r)
      : (tensor<?x8xf32>, tensor<?x2xf32>, tensor<16x8xf32>, tensor<16x4xf32>, tensor<?x4xf32>) -> tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<5x8xf32>
  %x = graph.embedding %t, %table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %w = graph.weight "w" : tensor<2x8xf32>
  %u = graph.weight "u" : tensor<16x8xf32>
  %d = graph.weight "d" : tensor<16x4xf32>
  %l = graph.linear %x, %w : (tensor<?x8xf32>, tensor<2x8xf32>) -> tensor<?x2xf32>
  // expected-error @below {{expected silu, relu, gelu or gelu_tanh, found soft_cap}}
  %y = graph.experts %x, %l, %u, %d top_k 1 activation soft_cap
      : (tensor<?x8xf32>, tensor<?x2xf32>, tensor<16x8xf32>, tensor<16x4xf32>) -> tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}
