// RUN: mpk-opt %s --mpk-connect --split-input-file | FileCheck %s

// A reader waits for the writers that it overlaps, and the last task for whatever no task awaits.
// CHECK-LABEL: task.program
// CHECK: task.run %embed[0:8, 0:1] signals(%embed.done0, %embed.done1)
// CHECK: task.run %embed[8:16, 0:1] signals(%embed.done1)
// CHECK: task.run %copy[0:4, 0:1] waits(%embed.done0 >= 1) signals(%step.done)
// CHECK: task.run %copy[4:16, 0:1] waits(%embed.done1 >= 2, %step.done >= 1){{$}}
#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %table = task.buffer "table" weight : memref<32x16xbf16>
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %embed = task.operator "embed" embedding(table = %table, output = %x)
  %copy = task.operator "copy" pointwise(input = %x, output = %y)
  task.run %embed[0:8, 0:1]
  task.run %embed[8:16, 0:1]
  task.run %copy[0:4, 0:1]
  task.run %copy[4:16, 0:1]
}

// -----

// A second write follows the first and its readers. Events written by hand are dropped.
// CHECK-LABEL: task.program
// CHECK-NOT: stale
// CHECK: task.run %again[0:16, 0:1] waits(%embed.done0 >= 1, %copy.done0 >= 1){{$}}
#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %table = task.buffer "table" weight : memref<32x16xbf16>
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %embed = task.operator "embed" embedding(table = %table, output = %x)
  %copy = task.operator "copy" pointwise(input = %x, output = %y)
  %again = task.operator "again" embedding(table = %table, output = %x)
  %stale = task.event "stale"
  task.run %embed[0:16, 0:1] waits(%stale >= 1)
  task.run %copy[0:16, 0:1]
  task.run %again[0:16, 0:1] signals(%stale)
}

// -----

// At short context the merge waits for nothing, so the step's end must wait for the second split.
// CHECK-LABEL: task.program
// CHECK: task.run %attend[0:1, 1:2] waits(%embed.done0 >= 1) signals(%attend.done0, %step.done)
// CHECK: task.run %use[0:16, 0:1] waits(%attend.done1 >= 1, %merge.done0 >= 1, %step.done >= 1)
#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %table = task.buffer "table" weight : memref<32x16xbf16>
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %partials = task.buffer "partials" scratch : memref<8x36xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %z = task.buffer "z" scratch : memref<8x16xf32>
  %keys = task.buffer "keys" cache : memref<1x16xbf16>
  %values = task.buffer "values" cache : memref<1x16xbf16>
  %embed = task.operator "embed" embedding(table = %table, output = %x)
  %attend = task.operator "attend" attention(query = %x, key = %x, value = %x, key_cache = %keys,
      value_cache = %values, partials = %partials, output = %y)
      {scale = 0.25, tile = 16, run = 32, splits = 2, queries = 8}
  %merge = task.operator "merge" attention_merge(partials = %partials, output = %y)
  %use = task.operator "use" pointwise(input = %y, output = %z)
  task.run %embed[0:16, 0:1]
  task.run %attend[0:1, 0:1]
  task.run %attend[0:1, 1:2]
  task.run %merge[0:1, 0:8]
  task.run %use[0:16, 0:1]
}
