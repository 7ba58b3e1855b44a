// RUN: mpk-opt %s -split-input-file -verify-diagnostics

// expected-error @below {{expected a graph.result, found none}}
graph.network {
  %x = graph.input "x" : tensor<2xf32>
}

// -----

graph.network {
  %x = graph.input "x" : tensor<2xf32>
  // expected-error @below {{is not allowed in a network}}
  %y = arith.addf %x, %x : tensor<2xf32>
}

// -----

graph.network {
  %x = graph.input "x" : tensor<2xf32>
  // expected-error @below {{expected a name of its own, in UTF-8, found "x"}}
  %y = graph.input "x" : tensor<2xf32>
  graph.result "y" %y : tensor<2xf32>
}

// -----

graph.network {
  // expected-error @below {{can only give a linalg op its shape or its first value}}
  %y = tensor.empty() : tensor<2xf32>
  graph.result "y" %y : tensor<2xf32>
}
