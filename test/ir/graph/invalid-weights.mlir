// RUN: mpk-opt %s -split-input-file -verify-diagnostics

graph.model context 8 {
  %w = graph.weight "w" : tensor<4x8xf32>
  %e = tensor.empty() : tensor<4x8xf32>
  %c = linalg.copy ins(%w : tensor<4x8xf32>) outs(%e : tensor<4x8xf32>) -> tensor<4x8xf32>
  // expected-error @below {{expected stored weights as its tensors}}
  %q = graph.dequantize "q"(%c) {scheme = "fp8", code = "fp8", rows = 4, depth = 8, group = 8} : (tensor<4x8xf32>) -> tensor<4x8xf32>
  %p = graph.positions : tensor<?x1xf32>
  graph.output %p : tensor<?x1xf32>
}

// -----

graph.model context 8 {
  %w = graph.weight "w" : tensor<4x8xf32>
  // expected-error @below {{expected rows as [first, run, every] with run at most every, found [0, 1]}}
  %q = graph.dequantize "q"(%w) {scheme = "fp8", code = "fp8", rows = 4, depth = 8, group = 8} rows [0, 1] : (tensor<4x8xf32>) -> tensor<4x8xf32>
  %p = graph.positions : tensor<?x1xf32>
  graph.output %p : tensor<?x1xf32>
}

// -----

graph.model context 8 {
  %w = graph.weight "w" : tensor<4x8xf32>
  // expected-error @below {{expected rows as [first, run, every] with run at most every, found [0, 2, 1]}}
  %q = graph.dequantize "q"(%w) {scheme = "fp8", code = "fp8", rows = 4, depth = 8, group = 8} rows [0, 2, 1] : (tensor<4x8xf32>) -> tensor<4x8xf32>
  %p = graph.positions : tensor<?x1xf32>
  graph.output %p : tensor<?x1xf32>
}

// -----

graph.model context 8 {
  %w = graph.weight "w" : tensor<4x8xf32>
  // expected-error @below {{expected a matrix with dimensions from 1 to 16777216}}
  %q = graph.dequantize "q"(%w) {scheme = "fp8", code = "fp8", rows = 4, depth = 8, group = 8} : (tensor<4x8xf32>) -> tensor<8xf32>
  %p = graph.positions : tensor<?x1xf32>
  graph.output %p : tensor<?x1xf32>
}

// -----

graph.model context 8 {
  %w = graph.weight "w" : tensor<4x8xf32>
  %t = graph.tokens : tensor<?xi32>
  // expected-error @below {{cannot be used by graph.embedding}}
  %q = graph.dequantize "q"(%w) {scheme = "fp8", code = "fp8", rows = 4, depth = 8, group = 8} : (tensor<4x8xf32>) -> tensor<4x8xf32>
  %y = graph.embedding %t, %q : (tensor<?xi32>, tensor<4x8xf32>) -> tensor<?x8xf32>
  %p = graph.positions : tensor<?x1xf32>
  graph.output %p : tensor<?x1xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<5x8xf32>
  %x = graph.embedding %t, %table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %w = graph.weight "w" : tensor<4x8xf32>
  // expected-error @below {{cannot be used by graph.linear}}
  %s = graph.stack "s"(%w) : (tensor<4x8xf32>) -> tensor<4x8xf32>
  %y = graph.linear %x, %s : (tensor<?x8xf32>, tensor<4x8xf32>) -> tensor<?x4xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  // expected-error @below {{expected pieces, found none}}
  %s = graph.stack "s"() : () -> tensor<4x8xf32>
  %p = graph.positions : tensor<?x1xf32>
  graph.output %p : tensor<?x1xf32>
}

// -----

graph.model context 8 {
  %w = graph.weight "w" : tensor<4x8xf32>
  %v = graph.weight "v" : tensor<2x8xf32>
  // expected-error @below {{expected pieces of one type: stored matrices, or whole quantised ones of one format}}
  %s = graph.stack "s"(%w, %v) : (tensor<4x8xf32>, tensor<2x8xf32>) -> tensor<6x8xf32>
  %p = graph.positions : tensor<?x1xf32>
  graph.output %p : tensor<?x1xf32>
}

// -----

graph.model context 8 {
  %w = graph.weight "w" : tensor<4x8xf32>
  %q = graph.dequantize "q"(%w) {scheme = "fp8", code = "fp8", rows = 4, depth = 8, group = 8} : (tensor<4x8xf32>) -> tensor<4x8xf32>
  %r = graph.dequantize "r"(%w) {scheme = "fp8", code = "fp8", rows = 8, depth = 8, group = 8} : (tensor<4x8xf32>) -> tensor<4x8xf32>
  // expected-error @below {{expected pieces of one type: stored matrices, or whole quantised ones of one format}}
  %s = graph.stack "s"(%q, %r) : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<8x8xf32>
  %p = graph.positions : tensor<?x1xf32>
  graph.output %p : tensor<?x1xf32>
}

// -----

graph.model context 8 {
  %w = graph.weight "w" : tensor<4x8xf32>
  %q = graph.dequantize "q"(%w) {scheme = "fp8", code = "fp8", rows = 4, depth = 8, group = 8} rows [1, 4, 4] : (tensor<4x8xf32>) -> tensor<4x8xf32>
  // expected-error @below {{expected pieces of one type: stored matrices, or whole quantised ones of one format}}
  %s = graph.stack "s"(%q) : (tensor<4x8xf32>) -> tensor<4x8xf32>
  %p = graph.positions : tensor<?x1xf32>
  graph.output %p : tensor<?x1xf32>
}

// -----

graph.model context 8 {
  %w = graph.weight "w" : tensor<4x8xf32>
  // expected-error @below {{expected the element type of its pieces}}
  %s = graph.stack "s"(%w) : (tensor<4x8xf32>) -> tensor<4x8xf16>
  %p = graph.positions : tensor<?x1xf32>
  graph.output %p : tensor<?x1xf32>
}

// -----

graph.model context 8 {
  %w = graph.weight "w" : tensor<4x8xf32>
  // expected-error @below {{expected a result of shape [8, 8], found [4, 8]}}
  %s = graph.stack "s"(%w, %w) : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  %p = graph.positions : tensor<?x1xf32>
  graph.output %p : tensor<?x1xf32>
}

// -----

graph.model context 8 {
  %w = graph.weight "w" : tensor<16777216x2x8xf32>
  // expected-error @below {{expected pieces with at most 16777216 rows in all}}
  %s = graph.stack "s"(%w) : (tensor<16777216x2x8xf32>) -> tensor<4x8xf32>
  %p = graph.positions : tensor<?x1xf32>
  graph.output %p : tensor<?x1xf32>
}
