// RUN: mpk-opt %s --mpk-tile='workers=2' --split-input-file | FileCheck %s
// RUN: mpk-opt %s --mpk-tile='workers=2 matmul=tf32' --split-input-file | FileCheck %s --check-prefix=TF32

// TF32: task.program network {{.*}} matmul "tf32"

// A view before a product, and what is pointwise after it, cost no operator.
// CHECK-LABEL: task.program network
// CHECK-NOT: scratch
// CHECK: product(input0 = %x, input1 = %w, output = %y)
// CHECK-SAME: exp(sum(k0, x0[i1, k0] * x1[i2, k0]))
// CHECK-COUNT-2: task.run
// CHECK-NEXT: task.operator "end"
graph.network {
  %x = graph.input "x" : tensor<32x64xf32>
  %w = graph.weight "w" : tensor<16x64xf32>
  %like_t = tensor.empty() : tensor<64x16xf32>
  %t = linalg.transpose ins(%w : tensor<16x64xf32>) outs(%like_t : tensor<64x16xf32>) permutation = [1, 0]
  %like_y = tensor.empty() : tensor<32x16xf32>
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%like_y : tensor<32x16xf32>) -> tensor<32x16xf32>
  %p = linalg.matmul ins(%x, %t : tensor<32x64xf32>, tensor<64x16xf32>) outs(%zeros : tensor<32x16xf32>) -> tensor<32x16xf32>
  %y = linalg.exp ins(%p : tensor<32x16xf32>) outs(%like_y : tensor<32x16xf32>) -> tensor<32x16xf32>
  graph.result "y" %y : tensor<32x16xf32>
}

// -----

// A reduction draws in what needs only its own row of it.
// CHECK-LABEL: task.program network
// CHECK-NOT: scratch
// CHECK: generic(input0 = %x, output = %y)
// CHECK-SAME: x0[i0, i1] / sum(k0, x0[i0, k0])
// CHECK-NOT: generic(
graph.network {
  %x = graph.input "x" : tensor<64x100xf32>
  %like_sums = tensor.empty() : tensor<64xf32>
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%like_sums : tensor<64xf32>) -> tensor<64xf32>
  %sums = linalg.reduce {arith.addf} ins(%x : tensor<64x100xf32>) outs(%zeros : tensor<64xf32>) dimensions = [1]
  %like_y = tensor.empty() : tensor<64x100xf32>
  %spread = linalg.broadcast ins(%sums : tensor<64xf32>) outs(%like_y : tensor<64x100xf32>) dimensions = [1]
  %y = linalg.div ins(%x, %spread : tensor<64x100xf32>, tensor<64x100xf32>) outs(%like_y : tensor<64x100xf32>) -> tensor<64x100xf32>
  graph.result "y" %y : tensor<64x100xf32>
}
