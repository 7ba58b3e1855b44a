// RUN: mpk-opt %s -split-input-file -verify-diagnostics

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  // expected-error @below {{expected an even head size of at most 256, found 1}}
  %y = graph.rotary %x head_size 1 <theta = 10.0> : tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  // expected-error @below {{expected an even head size of at most 256, found 258}}
  %y = graph.rotary %x head_size 258 <theta = 10.0> : tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  // expected-error @below {{expected a head size that divides the input's width 8, found 6}}
  %y = graph.rotary %x head_size 6 <theta = 10.0> : tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  // expected-error @below {{expected an even head size of at most 256, found 1}}
  %y = graph.attention %x, %x, %x head_size 1 scale 1.0
      : (tensor<?x8xf32>, tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  // expected-error @below {{expected a head size that divides the query's width 8, found 6}}
  %y = graph.attention %x, %x, %x head_size 6 scale 1.0
      : (tensor<?x8xf32>, tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %z_table = graph.weight "z" : tensor<5x6xf32>
  %z = graph.embedding %t, %z_table : (tensor<?xi32>, tensor<5x6xf32>) -> tensor<?x6xf32>
  // expected-error @below {{expected a head size that divides the key's width 6, found 4}}
  %y = graph.attention %x, %z, %z head_size 4 scale 1.0
      : (tensor<?x8xf32>, tensor<?x6xf32>, tensor<?x6xf32>) -> tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %z_table = graph.weight "z" : tensor<5x12xf32>
  %z = graph.embedding %t, %z_table : (tensor<?xi32>, tensor<5x12xf32>) -> tensor<?x12xf32>
  // expected-error @below {{expected a multiple of the 3 KV heads as query heads, found 2}}
  %y = graph.attention %x, %z, %z head_size 4 scale 1.0
      : (tensor<?x8xf32>, tensor<?x12xf32>, tensor<?x12xf32>) -> tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %z_table = graph.weight "z" : tensor<5x4xf32>
  %z = graph.embedding %t, %z_table : (tensor<?xi32>, tensor<5x4xf32>) -> tensor<?x4xf32>
  // expected-error @below {{expected a value of width 8, found 4}}
  %y = graph.attention %x, %x, %z head_size 4 scale 1.0
      : (tensor<?x8xf32>, tensor<?x8xf32>, tensor<?x4xf32>) -> tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  // expected-error @below {{expected a result of width 8, found 4}}
  %y = graph.attention %x, %x, %x head_size 4 scale 1.0
      : (tensor<?x8xf32>, tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x4xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  // expected-error @below {{expected a finite, positive scale, found -1}}
  %y = graph.attention %x, %x, %x head_size 4 scale -1.0
      : (tensor<?x8xf32>, tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %v = graph.weight "v" : tensor<8xf32>
  // expected-error @below {{expected a query_norm of shape [4], found [8]}}
  %y = graph.attention %x, %x, %x head_size 4 scale 1.0 query_norm(%v) epsilon 1.0
      : (tensor<?x8xf32>, tensor<?x8xf32>, tensor<?x8xf32>, tensor<8xf32>) -> tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %v = graph.weight "v" : tensor<8xf32>
  // expected-error @below {{expected a key_norm of shape [4], found [8]}}
  %y = graph.attention %x, %x, %x head_size 4 scale 1.0 key_norm(%v) epsilon 1.0
      : (tensor<?x8xf32>, tensor<?x8xf32>, tensor<?x8xf32>, tensor<8xf32>) -> tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %x_table = graph.weight "x" : tensor<5x8xf32>
  %x = graph.embedding %t, %x_table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  %v = graph.weight "v" : tensor<4xf32>
  // expected-error @below {{expected an epsilon with a norm, found none}}
  %y = graph.attention %x, %x, %x head_size 4 scale 1.0 key_norm(%v)
      : (tensor<?x8xf32>, tensor<?x8xf32>, tensor<?x8xf32>, tensor<4xf32>) -> tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

// expected-error @below {{expected theta of type f64, found 'f32'}}
#bad = #graph.frequencies<theta = 10.0 : f32>

// -----

// expected-error @below {{expected a theta of at least 1, found 0.5}}
#bad = #graph.frequencies<theta = 0.5>

// -----

// expected-error @below {{expected a finite, positive factor, found 0}}
#bad = #graph.frequencies<theta = 10.0, factor = 0.0>

// -----

// expected-error @below {{expected factor, low_turns, high_turns and original_context together}}
#bad = #graph.frequencies<theta = 10.0, factor = 2.0, low_turns = 1.0>

// -----

// expected-error @below {{expected low_turns below high_turns, found 4 and 1}}
#bad = #graph.frequencies<theta = 10.0, factor = 2.0, low_turns = 4.0, high_turns = 1.0, original_context = 8>

// -----

// expected-error @below {{expected an original_context of type i64 from 1 to 16777216, found 0}}
#bad = #graph.frequencies<theta = 10.0, factor = 2.0, low_turns = 1.0, high_turns = 4.0, original_context = 0>

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<5x8xf32>
  %x = graph.embedding %t, %table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  // expected-error @below {{expected at most 4 dimensions to rotate, found 8}}
  %y = graph.rotary %x head_size 4 <theta = 10.0, dimensions = 8> : tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<5x8xf32>
  %x = graph.embedding %t, %table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  // expected-error @below {{expected an even number of dimensions, found 3}}
  %y = graph.rotary %x head_size 4 <theta = 10.0, dimensions = 3> : tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<5x8xf32>
  %x = graph.embedding %t, %table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  // expected-error @below {{expected radians for 1 pairs, found 2}}
  %y = graph.rotary %x head_size 4 <radians = [1.0 : f32, 1.0 : f32], dimensions = 2> : tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<5x8xf32>
  %x = graph.embedding %t, %table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  // expected-error @below {{expected a finite, positive amplitude of type f32}}
  %y = graph.rotary %x head_size 4 <theta = 10.0, amplitude = 0.0 : f32> : tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<5x8xf32>
  %x = graph.embedding %t, %table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  // expected-error @below {{expected long_radians with as many radians, and an original_context}}
  %y = graph.rotary %x head_size 4 <radians = [1.0 : f32], long_radians = [1.0 : f32]> : tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<5x8xf32>
  %x = graph.embedding %t, %table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  // expected-error @below {{expected a finite, positive soft_cap, found 0}}
  %y = graph.attention %x, %x, %x head_size 4 scale 1.0 soft_cap 0.0
      : (tensor<?x8xf32>, tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<5x8xf32>
  %x = graph.embedding %t, %table : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  // expected-error @below {{expected a norm with a unit_offset, found none}}
  %y = graph.attention %x, %x, %x head_size 4 scale 1.0 unit_offset
      : (tensor<?x8xf32>, tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}
