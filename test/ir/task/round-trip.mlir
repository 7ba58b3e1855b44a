// RUN: mpk-opt %s | mpk-opt | FileCheck %s
// RUN: mpk-opt %s --mlir-print-op-generic | mpk-opt | FileCheck %s
// RUN: mpk-opt %s --emit-bytecode | mpk-opt | FileCheck %s

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
// CHECK: task.program target {arch = 90, gb_per_s = 0, memory_bytes = 1, name = "t", shared_bytes = 101376, sm_count = 4}
// CHECK-SAME: workers 2 max_rows 8 max_context 64 page_size 16 precise {
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 precise {
  // CHECK-NEXT: %w = task.buffer "w" weight : memref<16xbf16>
  %0 = task.buffer "w" weight : memref<16xbf16>
  // CHECK-NEXT: %x = task.buffer "x" scratch at 128 : memref<8x16xf32>
  %1 = task.buffer "x" scratch at 128 : memref<8x16xf32>
  // No digit of a frequency is lost.
  // CHECK-NEXT: rotary frequencies(dense<[1.000000e+00, 0.562341332]> : tensor<2xf32>) : memref<64x4xf32>
  %2 = task.buffer "r" rotary frequencies(dense<[1.0, 0.562341332]> : tensor<2xf32>) : memref<64x4xf32>
  // A format may also be given as JSON text.
  // CHECK-NEXT: format {code = "fp8", depth = 8, group = 8, rows = 8, scheme = "fp8"} packing {code = "fp8", scale_depth = 0, zeros = false} : memref
  %q = task.buffer "q" weight sources ["codes", tensor<8x8xui8>]
      format {scheme = "fp8", code = "fp8", rows = 8, depth = 8, group = 8}
      packing "{\"code\": \"fp8\", \"scale_depth\": 0, \"zeros\": false}" : memref<8x8xf32>
  // CHECK-NEXT: %op = task.operator "op" norm(input = %x, weight = %w, output = %x) {epsilon = 1.000000e+00 : f32, wide = 1 : i64}
  %3 = task.operator "op" norm(input = %1, weight = %0, output = %1) {epsilon = 1.0 : f32, wide = 1}
  // CHECK-NEXT: %e = task.event "e"
  %4 = task.event "e"
  // CHECK-NEXT: task.run %op[0:1, 0:8]{{$}}
  task.run %3[0:1, 0:8]
  // CHECK-NEXT: task.run %op[0:1, 2:4] on 1 waits(%e >= 2, %e >= 1) signals(%e)
  task.run %3[0:1, 2:4] on 1 waits(%4 >= 2, %4 >= 1) signals(%4)
}
