// RUN: mpk-opt %s | mpk-opt | FileCheck %s
// RUN: mpk-opt %s --mlir-print-op-generic | mpk-opt | FileCheck %s
// RUN: mpk-opt %s --emit-bytecode | mpk-opt | FileCheck %s

// CHECK: task.program target {name = "t"} workers 2 max_rows 8 max_context 64 page_size 16 precise {
task.program target {name = "t"} workers 2 max_rows 8 max_context 64 page_size 16 precise {
  // CHECK-NEXT: %w = task.buffer "w" weight : memref<16xbf16>
  %0 = task.buffer "w" weight : memref<16xbf16>
  // CHECK-NEXT: %x = task.buffer "x" scratch at 128 : memref<8x16xf32>
  %1 = task.buffer "x" scratch at 128 : memref<8x16xf32>
  // No digit of a frequency is lost.
  // CHECK-NEXT: rotary frequencies(dense<[1.000000e+00, 0.562341332]> : tensor<2xf32>) : memref<64x4xf32>
  %2 = task.buffer "r" rotary frequencies(dense<[1.0, 0.562341332]> : tensor<2xf32>) : memref<64x4xf32>
  // CHECK-NEXT: %op = task.operator "op" norm(weight = %w, output = %x) {a = 1 : i64, b = "s"}
  %3 = task.operator "op" norm(weight = %0, output = %1) {a = 1, b = "s"}
  // CHECK-NEXT: %e = task.event "e"
  %4 = task.event "e"
  // CHECK-NEXT: task.run %op[0:1, 0:8]{{$}}
  task.run %3[0:1, 0:8]
  // CHECK-NEXT: task.run %op[0:1, 2:4] on 1 waits(%e >= 2, %e >= 1) signals(%e)
  task.run %3[0:1, 2:4] on 1 waits(%4 >= 2, %4 >= 1) signals(%4)
}
