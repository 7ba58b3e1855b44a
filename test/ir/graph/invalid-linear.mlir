// RUN: mpk-opt %s -split-input-file -verify-diagnostics

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %w = graph.weight "w" : tensor<1x8xf32>
  // expected-error @below {{expected a weight of rank 1, found [1, 8]}}
  %y = graph.rms_norm %x, %w epsilon 1.0 : tensor<?x8xf32>, tensor<1x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %w = graph.weight "w" : tensor<3xf32>
  // expected-error @below {{expected a weight's width that divides the input's width 8, found 3}}
  %y = graph.rms_norm %x, %w epsilon 1.0 : tensor<?x8xf32>, tensor<3xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %w = graph.weight "w" : tensor<8xf32>
  // expected-error @below {{expected a finite, positive epsilon, found 0}}
  %y = graph.rms_norm %x, %w epsilon 0.0 : tensor<?x8xf32>, tensor<8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %w = graph.weight "w" : tensor<8xf32>
  // expected-error @below {{expected a finite, positive epsilon, found inf}}
  %y = graph.rms_norm %x, %w epsilon 0x7F800000 : tensor<?x8xf32>, tensor<8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %w = graph.weight "w" : tensor<8xf32>
  // expected-error @below {{expected a weight of rank 2, found [8]}}
  %y = graph.linear %x, %w : (tensor<?x8xf32>, tensor<8xf32>) -> tensor<?x5xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %w = graph.weight "w" : tensor<5x7xf32>
  // expected-error @below {{expected a weight of shape [5, 8], found [5, 7]}}
  %y = graph.linear %x, %w : (tensor<?x8xf32>, tensor<5x7xf32>) -> tensor<?x5xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %w = graph.weight "w" : tensor<5x8xf32>
  // expected-error @below {{expected a result of width 5, found 6}}
  %y = graph.linear %x, %w : (tensor<?x8xf32>, tensor<5x8xf32>) -> tensor<?x6xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %w = graph.weight "w" : tensor<5x8xf32>
  %v = graph.weight "v" : tensor<8xf32>
  // expected-error @below {{expected a bias of shape [5], found [8]}}
  %y = graph.linear %x, %w bias(%v)
      : (tensor<?x8xf32>, tensor<5x8xf32>, tensor<8xf32>) -> tensor<?x5xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %w = graph.weight "w" : tensor<5x8xf32>
  %v = graph.weight "v" : tensor<4xf32>
  // expected-error @below {{expected a norm of shape [8], found [4]}}
  %y = graph.linear %x, %w norm(%v) epsilon 1.0
      : (tensor<?x8xf32>, tensor<5x8xf32>, tensor<4xf32>) -> tensor<?x5xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %w = graph.weight "w" : tensor<5x8xf32>
  %v = graph.weight "v" : tensor<8xf32>
  // expected-error @below {{expected an epsilon with a norm, found none}}
  %y = graph.linear %x, %w norm(%v)
      : (tensor<?x8xf32>, tensor<5x8xf32>, tensor<8xf32>) -> tensor<?x5xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %w = graph.weight "w" : tensor<5x8xf32>
  // expected-error @below {{expected a norm with an epsilon, found none}}
  %y = graph.linear %x, %w epsilon 1.0 : (tensor<?x8xf32>, tensor<5x8xf32>) -> tensor<?x5xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %w = graph.weight "w" : tensor<5x8xf32>
  %v = graph.weight "v" : tensor<5x8xf16>
  // expected-error @below {{expected a gate of type 'tensor<5x8xf32>', found 'tensor<5x8xf16>'}}
  %y = graph.linear %x, %w gate(%v)
      : (tensor<?x8xf32>, tensor<5x8xf32>, tensor<5x8xf16>) -> tensor<?x5xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %w = graph.weight "w" : tensor<5x8xf32>
  %v = graph.weight "v" : tensor<5xf32>
  // expected-error @below {{expected a gate with a gate_bias, found none}}
  %y = graph.linear %x, %w gate_bias(%v)
      : (tensor<?x8xf32>, tensor<5x8xf32>, tensor<5xf32>) -> tensor<?x5xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %w = graph.weight "w" : tensor<5x8xf32>
  %v = graph.weight "v" : tensor<8xf32>
  // expected-error @below {{expected a gate_bias of shape [5], found [8]}}
  %y = graph.linear %x, %w gate(%w) gate_bias(%v)
      : (tensor<?x8xf32>, tensor<5x8xf32>, tensor<5x8xf32>, tensor<8xf32>) -> tensor<?x5xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %w = graph.weight "w" : tensor<5x8xf32>
  // expected-error @below {{expected a residual of width 5, found 8}}
  %y = graph.linear %x, %w residual(%x)
      : (tensor<?x8xf32>, tensor<5x8xf32>, tensor<?x8xf32>) -> tensor<?x5xf32>
  graph.output %x : tensor<?x8xf32>
}
