// Ops that the checks do not name must be gone.
// RUN: mpk-opt %s --pass-pipeline='builtin.module(graph.model(mpk-fuse))' | FileCheck %s \
// RUN:   --implicit-check-not='{{arith\.|graph\.(rms_norm|activation|linear|rotary|attention)}}'

!rows = tensor<?x8xf32>
!matrix = tensor<8x8xbf16>
!vector = tensor<8xbf16>
!head = tensor<4xbf16>

// Norms of heads and then rotary go into attention.
// CHECK-LABEL: graph.model
// CHECK: %[[X:.*]] = graph.embedding
// CHECK: %[[H:.*]] = graph.weight "h"
// CHECK: %[[I:.*]] = graph.weight "i"
// CHECK: graph.attention %[[X]], %[[X]], %[[X]] head_size 4 scale 5.000000e-01
// CHECK-SAME: query_norm(%[[H]]) key_norm(%[[I]]) epsilon 1.000000e+00 rotary <theta = 1.0
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %h = graph.weight "h" : !head
  %i = graph.weight "i" : !head
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %qn = graph.rms_norm %x, %h epsilon 1.0 : !rows, !head
  %kn = graph.rms_norm %x, %i epsilon 1.0 : !rows, !head
  %q = graph.rotary %qn head_size 4 <theta = 10.0> : !rows
  %k = graph.rotary %kn head_size 4 <theta = 10.0> : !rows
  %y = graph.attention %q, %k, %x head_size 4 scale 0.5 : (!rows, !rows, !rows) -> !rows
  graph.output %y : !rows
}

// One norm alone does too.
// CHECK-LABEL: graph.model
// CHECK: %[[X:.*]] = graph.embedding
// CHECK: graph.attention %[[X]], %[[X]], %[[X]] head_size 4 scale 5.000000e-01 key_norm(
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %h = graph.weight "h" : !head
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %k = graph.rms_norm %x, %h epsilon 1.0 : !rows, !head
  %y = graph.attention %x, %k, %x head_size 4 scale 0.5 : (!rows, !rows, !rows) -> !rows
  graph.output %y : !rows
}

// The key's norm stays if its epsilon is another.
// CHECK-LABEL: graph.model
// CHECK: %[[X:.*]] = graph.embedding
// CHECK: %[[K:.*]] = graph.rms_norm {{.*}} epsilon 2.0
// CHECK: graph.attention %[[X]], %[[K]], {{.*}} query_norm({{%[0-9]+}}) epsilon 1.0
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %h = graph.weight "h" : !head
  %i = graph.weight "i" : !head
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %q = graph.rms_norm %x, %h epsilon 1.0 : !rows, !head
  %k = graph.rms_norm %x, %i epsilon 2.0 : !rows, !head
  %y = graph.attention %q, %k, %x head_size 4 scale 0.5 : (!rows, !rows, !rows) -> !rows
  graph.output %y : !rows
}

// A norm that is wider than a head stays.
// CHECK-LABEL: graph.model
// CHECK: graph.rms_norm
// CHECK: graph.attention {{.*}} scale 5.000000e-01 :
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %g = graph.weight "g" : !vector
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %q = graph.rms_norm %x, %g epsilon 1.0 : !rows, !vector
  %y = graph.attention %q, %x, %x head_size 4 scale 0.5 : (!rows, !rows, !rows) -> !rows
  graph.output %y : !rows
}

// A norm with another use stays.
// CHECK-LABEL: graph.model
// CHECK: graph.rms_norm
// CHECK: graph.attention {{.*}} scale 5.000000e-01 :
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %h = graph.weight "h" : !head
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %q = graph.rms_norm %x, %h epsilon 1.0 : !rows, !head
  %y = graph.attention %q, %x, %q head_size 4 scale 0.5 : (!rows, !rows, !rows) -> !rows
  graph.output %y : !rows
}

// Rotary has no task of its own, so a shared one goes into each attention.
// CHECK-LABEL: graph.model
// CHECK: %[[X:.*]] = graph.embedding
// CHECK: %[[A:.*]] = graph.attention %[[X]], %[[X]], %[[X]] head_size 4 scale 5.000000e-01 rotary <
// CHECK: graph.attention %[[X]], %[[X]], %[[A]] {{.*}} rotary <
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %r = graph.rotary %x head_size 4 <theta = 10.0> : !rows
  %a = graph.attention %r, %r, %x head_size 4 scale 0.5 : (!rows, !rows, !rows) -> !rows
  %y = graph.attention %r, %r, %a head_size 4 scale 0.5 : (!rows, !rows, !rows) -> !rows
  graph.output %y : !rows
}

// Rotary on the query alone stays.
// CHECK-LABEL: graph.model
// CHECK: graph.rotary
// CHECK: graph.attention {{.*}} scale 5.000000e-01 :
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %q = graph.rotary %x head_size 4 <theta = 10.0> : !rows
  %y = graph.attention %q, %x, %x head_size 4 scale 0.5 : (!rows, !rows, !rows) -> !rows
  graph.output %y : !rows
}

// Rotary with unequal frequencies stays.
// CHECK-LABEL: graph.model
// CHECK: graph.rotary
// CHECK: graph.rotary
// CHECK: graph.attention {{.*}} scale 5.000000e-01 :
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %q = graph.rotary %x head_size 4 <theta = 10.0> : !rows
  %k = graph.rotary %x head_size 4 <theta = 20.0> : !rows
  %y = graph.attention %q, %k, %x head_size 4 scale 0.5 : (!rows, !rows, !rows) -> !rows
  graph.output %y : !rows
}

// Rotary over heads of another size stays.
// CHECK-LABEL: graph.model
// CHECK: graph.rotary
// CHECK: graph.attention {{.*}} scale 5.000000e-01 :
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %r = graph.rotary %x head_size 8 <theta = 10.0> : !rows
  %y = graph.attention %r, %r, %x head_size 4 scale 0.5 : (!rows, !rows, !rows) -> !rows
  graph.output %y : !rows
}

// Rotary before a norm stays.
// CHECK-LABEL: graph.model
// CHECK: graph.rotary
// CHECK: graph.attention {{.*}} epsilon 1.000000e+00 :
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %h = graph.weight "h" : !head
  %i = graph.weight "i" : !head
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %r = graph.rotary %x head_size 4 <theta = 10.0> : !rows
  %q = graph.rms_norm %r, %h epsilon 1.0 : !rows, !head
  %k = graph.rms_norm %r, %i epsilon 1.0 : !rows, !head
  %y = graph.attention %q, %k, %x head_size 4 scale 0.5 : (!rows, !rows, !rows) -> !rows
  graph.output %y : !rows
}

// Head norms bring their unit offset, and the window and the soft cap stay.
// CHECK-LABEL: graph.model
// CHECK: graph.linear
// CHECK: graph.attention {{.*}} window 4 soft_cap 2.0{{.*}} query_norm({{.*}} key_norm({{.*}} unit_offset :
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %g = graph.weight "g" : tensor<8xbf16>
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %l = graph.linear %x, %w : (!rows, !matrix) -> !rows
  %q = graph.rms_norm %x, %g epsilon 1.0 unit_offset : !rows, tensor<8xbf16>
  %k = graph.rms_norm %l, %g epsilon 1.0 unit_offset : !rows, tensor<8xbf16>
  %y = graph.attention %q, %k, %x head_size 8 scale 1.0 window 4 soft_cap 2.0
      : (!rows, !rows, !rows) -> !rows
  graph.output %y : !rows
}

// A key's norm stays if only it has a unit offset.
// CHECK-LABEL: graph.model
// CHECK: %[[K:.*]] = graph.rms_norm {{.*}} unit_offset
// CHECK: graph.attention {{%[0-9]+}}, %[[K]], {{.*}} query_norm({{%[0-9]+}}) epsilon 1.000000e+00 :
graph.model context 8 {
  %t = graph.tokens : tensor<?xi32>
  %w = graph.weight "w" : !matrix
  %g = graph.weight "g" : tensor<8xbf16>
  %x = graph.embedding %t, %w : (tensor<?xi32>, !matrix) -> !rows
  %q = graph.rms_norm %x, %g epsilon 1.0 : !rows, tensor<8xbf16>
  %k = graph.rms_norm %x, %g epsilon 1.0 unit_offset : !rows, tensor<8xbf16>
  %y = graph.attention %q, %k, %x head_size 8 scale 1.0 : (!rows, !rows, !rows) -> !rows
  graph.output %y : !rows
}
