// RUN: mpk-opt %s --mpk-connect --mpk-plan-memory --mpk-verify --split-input-file | FileCheck %s

// CHECK-LABEL: task.program
// CHECK: "x" scratch at 0
// CHECK: "y" scratch at 512
// CHECK: "z" scratch at 0
#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %table = task.buffer "table" weight : memref<32x16xbf16>
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %z = task.buffer "z" scratch : memref<8x16xf32>
  %embed = task.operator "embed" embedding(table = %table, output = %x)
  %first = task.operator "first" pointwise(input = %x, output = %y)
  %second = task.operator "second" pointwise(input = %y, output = %z)
  task.run %embed[0:16, 0:1] on 0
  task.run %first[0:16, 0:1] on 1
  task.run %second[0:16, 0:1] on 0
}

// -----

// Half of z is written while half of x may still be read, so they stay apart.
// CHECK-LABEL: task.program
// CHECK: "z" scratch at 1024
#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %table = task.buffer "table" weight : memref<32x16xbf16>
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %z = task.buffer "z" scratch : memref<8x16xf32>
  %embed = task.operator "embed" embedding(table = %table, output = %x)
  %first = task.operator "first" pointwise(input = %x, output = %y)
  %second = task.operator "second" pointwise(input = %y, output = %z)
  task.run %embed[0:16, 0:1] on 0
  task.run %first[0:8, 0:1] on 0
  task.run %first[8:16, 0:1] on 1
  task.run %second[0:8, 0:1] on 0
  task.run %second[8:16, 0:1] on 1
}
