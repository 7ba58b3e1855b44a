// Passes keep the attributes that they do not know, and MLIR's own passes take a program.
// RUN: mpk-opt %s --mpk-place --mpk-merge-events --mpk-plan-memory --canonicalize --cse \
// RUN:   | FileCheck %s

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
// CHECK: task.program {{.*}} attributes {my.model = "tiny"}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16
    attributes {my.model = "tiny"} {
  // CHECK: task.buffer "x" scratch at 0 {my.note = 1 : i64}
  %x = task.buffer "x" scratch {my.note = 1} : memref<8x1xf32>
  %y = task.buffer "y" scratch : memref<8x1xf32>
  %z = task.buffer "z" scratch : memref<8x1xf32>
  // CHECK: task.operator "make" positions(output = %x) attributes {my.note = 2 : i64}
  %make = task.operator "make" positions(output = %x) attributes {my.note = 2}
  %left = task.operator "left" pointwise(input = %x, output = %y)
  %right = task.operator "right" pointwise(input = %x, output = %z)
  // CHECK: task.event "made" {my.note = 3 : i64}
  %made = task.event "made" {my.note = 3}
  // CHECK: task.run %make[0:1, 0:1] on 0 signals(%made) {my.note = 4 : i64}
  task.run %make[0:1, 0:1] signals(%made) {my.note = 4}
  // CHECK: task.run %left{{.*}} {my.note = 5 : i64}
  task.run %left[0:1, 0:1] waits(%made >= 1) {my.note = 5}
  // CHECK: task.run %right[0:1, 0:1] on 0{{$}}
  task.run %right[0:1, 0:1] waits(%made >= 1)
}
