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

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<5x8xf32>
  %x = graph.embedding %t, %table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %p = graph.weight "p" : tensor<8xf32>
  // expected-error @below {{expected positions of rank 2, found [8]}}
  %y = graph.embedding %t, %table positions(%p) : (tensor<?xi32>, tensor<5x8xf32>, tensor<8xf32>) -> tensor<?x8xf32>
  %z = arith.addf %x, %y : tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<5x8xf32>
  %x = graph.embedding %t, %table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %p = graph.weight "p" : tensor<8x4xf32>
  // expected-error @below {{expected positions of width 8, found 4}}
  %y = graph.embedding %t, %table positions(%p) : (tensor<?xi32>, tensor<5x8xf32>, tensor<8x4xf32>) -> tensor<?x8xf32>
  %z = arith.addf %x, %y : tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<5x8xf32>
  %x = graph.embedding %t, %table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  // expected-error @below {{expected a finite, positive scale, found 0}}
  %y = graph.embedding %t, %table scale 0.0 : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %z = arith.addf %x, %y : tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<5x8xf32>
  %x = graph.embedding %t, %table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %n = graph.weight "n" : tensor<5x4xf32>
  %r = graph.embedding %t, %n : (tensor<?xi32>, tensor<5x4xf32>) -> tensor<?x4xf32>
  %w = graph.weight "w" : tensor<8xf32>
  // expected-error @below {{expected a residual of width 8, found 4}}
  %y = graph.rms_norm %x, %w epsilon 1.0 residual(%r : tensor<?x4xf32>) : tensor<?x8xf32>, tensor<8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<5x8xf32>
  %x = graph.embedding %t, %table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %w = graph.weight "w" : tensor<4xf32>
  %b = graph.weight "b" : tensor<8xf32>
  // expected-error @below {{expected a weight of shape [8], found [4]}}
  %y = graph.layer_norm %x, %w, %b epsilon 1.0 : tensor<?x8xf32>, tensor<4xf32>, tensor<8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<5x8xf32>
  %x = graph.embedding %t, %table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %w = graph.weight "w" : tensor<8xf32>
  %b = graph.weight "b" : tensor<4xf32>
  // expected-error @below {{expected a bias of shape [8], found [4]}}
  %y = graph.layer_norm %x, %w, %b epsilon 1.0 : tensor<?x8xf32>, tensor<8xf32>, tensor<4xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<5x8xf32>
  %x = graph.embedding %t, %table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %w = graph.weight "w" : tensor<8xf32>
  %b = graph.weight "b" : tensor<8xf32>
  // expected-error @below {{expected a finite, positive epsilon, found 0}}
  %y = graph.layer_norm %x, %w, %b epsilon 0.0 : tensor<?x8xf32>, tensor<8xf32>, tensor<8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<5x8xf32>
  %x = graph.embedding %t, %table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  // expected-error @below {{expected a cap with soft_cap, and with no other function}}
  %y = graph.activation soft_cap %x : tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<5x8xf32>
  %x = graph.embedding %t, %table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  // expected-error @below {{expected a cap with soft_cap, and with no other function}}
  %y = graph.activation gelu %x cap 1.0 : tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<5x8xf32>
  %x = graph.embedding %t, %table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  // expected-error @below {{expected a finite, positive cap, found -1}}
  %y = graph.activation soft_cap %x cap -1.0 : tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<5x8xf32>
  %x = graph.embedding %t, %table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %w = graph.weight "w" : tensor<8x8xf32>
  // expected-error @below {{expected a cap with soft_cap, and with no other function}}
  %y = graph.linear %x, %w cap 1.0
      : (tensor<?x8xf32>, tensor<8x8xf32>) -> tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<5x8xf32>
  %x = graph.embedding %t, %table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %w = graph.weight "w" : tensor<8x8xf32>
  // expected-error @below {{expected a norm with a norm_bias or a unit_offset, and not both}}
  %y = graph.linear %x, %w unit_offset
      : (tensor<?x8xf32>, tensor<8x8xf32>) -> tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<5x8xf32>
  %x = graph.embedding %t, %table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %w = graph.weight "w" : tensor<8x8xf32>
  %g = graph.weight "g" : tensor<8xf32>
  // expected-error @below {{expected a norm with a norm_bias or a unit_offset, and not both}}
  %y = graph.linear %x, %w norm(%g) epsilon 1.0 unit_offset norm_bias(%g)
      : (tensor<?x8xf32>, tensor<8x8xf32>, tensor<8xf32>, tensor<8xf32>) -> tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<5x8xf32>
  %x = graph.embedding %t, %table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %w = graph.weight "w" : tensor<8x8xf32>
  %g = graph.weight "g" : tensor<8xf32>
  %b = graph.weight "b" : tensor<4xf32>
  // expected-error @below {{expected a norm_bias of shape [8], found [4]}}
  %y = graph.linear %x, %w norm(%g) epsilon 1.0 norm_bias(%b)
      : (tensor<?x8xf32>, tensor<8x8xf32>, tensor<8xf32>, tensor<4xf32>) -> tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<5x8xf32>
  %x = graph.embedding %t, %table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  // expected-error @below {{expected a factor with scale, and with no other function}}
  %y = graph.activation scale %x : tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}
