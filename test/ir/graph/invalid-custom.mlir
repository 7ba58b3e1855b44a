// RUN: mpk-opt %s -split-input-file -verify-diagnostics

// expected-error @below {{expected sizes from 1 to 16777216, found 2 per 0}}
#r = #graph.reads<2 per 0>

// -----

// expected-error @below {{expected a name that is a C identifier, found "a b"}}
#f = #graph.function<name = "a b", language = "cuda", inputs = [#graph.reads<1 per 1>],
  weights = [], granule = 1, shared_bytes = 0, source = "">

// -----

// expected-error @below {{expected the language cuda or nvvm, found "ptx"}}
#f = #graph.function<name = "f", language = "ptx", inputs = [#graph.reads<1 per 1>],
  weights = [], granule = 1, shared_bytes = 0, source = "">

// -----

// expected-error @below {{expected 1 to 4 inputs and at most 4 weights, found 0 and 0}}
#f = #graph.function<name = "f", language = "cuda", inputs = [],
  weights = [], granule = 1, shared_bytes = 0, source = "">

// -----

// expected-error @below {{expected a #graph.reads for each operand, found [1]}}
#f = #graph.function<name = "f", language = "cuda", inputs = [#graph.reads<1 per 1>],
  weights = [1], granule = 1, shared_bytes = 0, source = "">

// -----

// expected-error @below {{expected a granule from 1 to 16777216, found 0}}
#f = #graph.function<name = "f", language = "cuda", inputs = [#graph.reads<1 per 1>],
  weights = [], granule = 0, shared_bytes = 0, source = "">

// -----

// expected-error @below {{expected shared_bytes from 0 to 16777216, found -1}}
#f = #graph.function<name = "f", language = "cuda", inputs = [#graph.reads<1 per 1>],
  weights = [], granule = 1, shared_bytes = -1, source = "">

// -----

// expected-error @below {{expected a source of UTF-8 text}}
#f = #graph.function<name = "f", language = "cuda", inputs = [#graph.reads<1 per 1>],
  weights = [], granule = 1, shared_bytes = 0, source = "\FF">

// -----

#f = #graph.function<name = "f", language = "cuda", inputs = [#graph.reads<1 per 1>],
  weights = [], granule = 1, shared_bytes = 0, source = "">
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : tensor<5x8xf32>
  %x = graph.embedding %t, %w : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  // expected-error @below {{expected as many inputs as "f" declares, 1, found 2}}
  %y = graph.custom #f(%x, %x) : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

#f = #graph.function<name = "f", language = "cuda", inputs = [#graph.reads<1 per 1>],
  weights = [], granule = 1, shared_bytes = 0, source = "">
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : tensor<5x8xf32>
  %x = graph.embedding %t, %w : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  // expected-error @below {{expected as many weights as "f" declares, 0, found 1}}
  %y = graph.custom #f(%x) weights(%w) : (tensor<?x8xf32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

#f = #graph.function<name = "f", language = "cuda", inputs = [#graph.reads<2 per 1>],
  weights = [], granule = 1, shared_bytes = 0, source = "">
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : tensor<5x8xf32>
  %x = graph.embedding %t, %w : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  // expected-error @below {{expected input 0 to make 8 groups of 2, one per 1 of the result's 8 columns, found a length of 8}}
  %y = graph.custom #f(%x) : (tensor<?x8xf32>) -> tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

#f = #graph.function<name = "f", language = "cuda", inputs = [#graph.reads<1 per 1>],
  weights = [#graph.reads<1 per 1>], granule = 1, shared_bytes = 0, source = "">
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : tensor<5x8xf32>
  %x = graph.embedding %t, %w : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  // expected-error @below {{expected weight 0 to make 8 groups of 1, one per 1 of the result's 8 columns, found a length of 5}}
  %y = graph.custom #f(%x) weights(%w) : (tensor<?x8xf32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}

// -----

#f = #graph.function<name = "f", language = "cuda", inputs = [#graph.reads<1 per 1>],
  weights = [], granule = 1, shared_bytes = 0, source = "">
#g = #graph.function<name = "f", language = "cuda", inputs = [#graph.reads<1 per 1>],
  weights = [], granule = 2, shared_bytes = 0, source = "">
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : tensor<5x8xf32>
  %x = graph.embedding %t, %w : (tensor<?xi32>, tensor<5x8xf32>) -> tensor<?x8xf32>
  // expected-note @below {{first used here}}
  %y = graph.custom #f(%x) : (tensor<?x8xf32>) -> tensor<?x8xf32>
  // expected-error @below {{expected one function named "f", found two that differ}}
  %z = graph.custom #g(%x) : (tensor<?x8xf32>) -> tensor<?x8xf32>
  graph.output %x : tensor<?x8xf32>
}
