// RUN: mpk-opt %s --mpk-connect --mpk-place --split-input-file | FileCheck %s

// Two small tasks balance one large one. `small` runs with `large`, though it was written later.
// CHECK-LABEL: task.program
// CHECK: task.run %embed[0:16, 0:1] on 0
// CHECK: task.run %large[0:4096, 0:1] on 1
// CHECK: task.run %small[0:1024, 0:1] on 0
// CHECK: task.run %small[1024:2048, 0:1] on 0
// CHECK: task.run %copy
// CHECK: task.run %last
#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %table = task.buffer "table" weight : memref<32x16xbf16>
  %a = task.buffer "a" weight : memref<4096x16xbf16>
  %b = task.buffer "b" weight : memref<2048x16xbf16>
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x4096xf32>
  %z = task.buffer "z" scratch : memref<8x2048xf32>
  %u = task.buffer "u" scratch : memref<8x4096xf32>
  %v = task.buffer "v" scratch : memref<8x4096xf32>
  %embed = task.operator "embed" embedding(table = %table, output = %x)
  %large = task.operator "large" linear(input = %x, weight = %a, output = %y)
      {slices = 4, steps_ahead = 2, chunk = 256}
  %copy = task.operator "copy" pointwise(input = %y, output = %u)
  %small = task.operator "small" linear(input = %x, weight = %b, output = %z)
      {slices = 4, steps_ahead = 2, chunk = 256}
  %last = task.operator "last" pointwise(input = %u, output = %v)
  task.run %embed[0:16, 0:1]
  task.run %large[0:4096, 0:1]
  task.run %copy[0:4096, 0:1]
  task.run %small[0:1024, 0:1]
  task.run %small[1024:2048, 0:1]
  task.run %last[0:4096, 0:1]
}

// -----

// Tasks that are idle at short context keep off the worker that is busy then.
// CHECK-LABEL: task.program
// CHECK: task.run %attend[0:1, 0:1] on 1
// CHECK: task.run %attend[0:1, 1:2] on 0
// CHECK: task.run %merge[0:1, 0:8] on 0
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
