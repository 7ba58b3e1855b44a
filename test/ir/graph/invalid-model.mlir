// RUN: mpk-opt %s -split-input-file -verify-diagnostics

// expected-error @below {{expected a context of at most 16777216, found 16777217}}
graph.model context 16777217 {
  %t = graph.tokens : tensor<?xi32>
}

// -----

// expected-error @below {{expected graph.output at its end, found none}}
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
}

// -----

graph.model context 8 {
  // expected-error @below {{is not allowed in a model; expected a graph op, a linalg op, arith.addf or arith.mulf}}
  %c = builtin.unrealized_conversion_cast to f32
}

// -----

graph.model context 8 {
  // expected-error @below {{is not allowed in another model}}
  graph.model context 8 {
    %t = graph.tokens : tensor<?xi32>
  }
}

// -----

graph.model context 8 {
  %w = graph.weight "w" : tensor<8xf32>
  // expected-error @below {{expected a result of type tensor<?xWIDTHxf32>}}
  %y = arith.addf %w, %w : tensor<8xf32>
}

// -----

graph.model context 8 {
  // expected-note @below {{first declared here}}
  %w = graph.weight "w" : tensor<8xf32>
  // expected-error @below {{expected the type 'tensor<8xf32>' for "w", found 'tensor<8xf16>'}}
  %v = graph.weight "w" : tensor<8xf16>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  // expected-error @below {{expected no fast-math flags}}
  %y = arith.addf %x, %x fastmath<fast> : tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : tensor<5x8xf32>
  // expected-error @below {{with a width from 1 to 16777216, found 'tensor<3x8xf32>'}}
  %y = graph.embedding %t, %w : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<3x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : tensor<5x8xf32>
  // expected-error @below {{with a width from 1 to 16777216, found 'tensor<?x?xf32>'}}
  %y = graph.embedding %t, %w : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x?xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : tensor<5x8xf32>
  // expected-error @below {{with a width from 1 to 16777216, found 'tensor<?x0xf32>'}}
  %y = graph.embedding %t, %w : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x0xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  // expected-error @below {{expected the type tensor<?xi32>, found 'tensor<3xi32>'}}
  %u = graph.tokens : tensor<3xi32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  // expected-error @below {{expected a name in UTF-8 that is not empty, found ""}}
  %w = graph.weight "" : tensor<8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  // expected-error @below {{expected a name in UTF-8}}
  %w = graph.weight "\FF" : tensor<8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  // expected-error @below {{expected dimensions from 1 to 16777216, found [2, 0, 2]}}
  %w = graph.weight "w" : tensor<2x0x2xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  // expected-error @below {{expected dimensions from 1 to 16777216, found [16777217]}}
  %w = graph.weight "w" : tensor<16777217xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  // expected-error @below {{expected no encoding, found "sparse"}}
  %w = graph.weight "w" : tensor<8xf32, "sparse">
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %w = graph.weight "w" : tensor<8xf32>
  // expected-error @below {{expected a table of rank 2, found [8]}}
  %y = graph.embedding %t, %w : (tensor<?xi32>, tensor<8xf32>) -> tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  // expected-error @below {{expected a result of width 8, found 4}}
  %y = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x4xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  // expected-error @below {{expected only embeddings to use it, found linalg.generic}}
  %tokens = graph.tokens : tensor<?xi32>
  %rows = graph.rows
  %empty = tensor.empty(%rows) : tensor<?x4xf32>
  %x = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%tokens : tensor<?xi32>) outs(%empty : tensor<?x4xf32>) {
  ^bb0(%token: i32, %old: f32):
    %real = arith.sitofp %token : i32 to f32
    linalg.yield %real : f32
  } -> tensor<?x4xf32>
  graph.output %x : tensor<?x4xf32>
}
