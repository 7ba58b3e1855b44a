// RUN: mpk-opt %s --mpk-merge-events --split-input-file --verify-diagnostics | FileCheck %s

// A wait is dropped if the queue or another wait implies it.
// CHECK-LABEL: task.program
// CHECK: task.run %embed[0:16, 0:1] on 0{{$}}
// CHECK: task.run %copy[0:16, 0:1] on 0 signals(%b)
// CHECK: task.run %add[0:16, 0:1] on 1 waits(%b >= 1){{$}}
#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %table = task.buffer "table" weight : memref<32x16xbf16>
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %z = task.buffer "z" scratch : memref<8x16xf32>
  %embed = task.operator "embed" embedding(table = %table, output = %x)
  %copy = task.operator "copy" pointwise(input = %x, output = %y)
  %add = task.operator "add" pointwise(input = %x, addend = %y, output = %z)
  %a = task.event "a"
  %b = task.event "b"
  task.run %embed[0:16, 0:1] on 0 signals(%a)
  task.run %copy[0:16, 0:1] on 0 waits(%a >= 1) signals(%b)
  task.run %add[0:16, 0:1] on 1 waits(%a >= 1, %b >= 1)
}

// -----

// Events with the same waiters become one, which only the last task of each worker signals.
// CHECK-LABEL: task.program
// CHECK: task.run %embed[0:4, 0:1] on 0{{$}}
// CHECK: task.run %embed[4:8, 0:1] on 0 signals(%a)
// CHECK: task.run %embed[8:16, 0:1] on 1 signals(%a)
// CHECK: task.run %copy[0:16, 0:1] on 2 waits(%a >= 2){{$}}
#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 3 max_rows 8 max_context 64 page_size 16 {
  %table = task.buffer "table" weight : memref<32x16xbf16>
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %embed = task.operator "embed" embedding(table = %table, output = %x)
  %copy = task.operator "copy" pointwise(input = %x, output = %y)
  %a = task.event "a"
  %b = task.event "b"
  task.run %embed[0:4, 0:1] on 0 signals(%a)
  task.run %embed[4:8, 0:1] on 0 signals(%a)
  task.run %embed[8:16, 0:1] on 1 signals(%b)
  task.run %copy[0:16, 0:1] on 2 waits(%a >= 2, %b >= 1)
}

// -----

// An event that is awaited in part is left alone.
// CHECK-LABEL: task.program
// CHECK-COUNT-2: on 0 signals(%a)
// CHECK: on 1 waits(%a >= 1)
#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %table = task.buffer "table" weight : memref<32x16xbf16>
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %embed = task.operator "embed" embedding(table = %table, output = %x)
  %copy = task.operator "copy" pointwise(input = %x, output = %y)
  %a = task.event "a"
  task.run %embed[0:8, 0:1] on 0 signals(%a)
  task.run %embed[8:16, 0:1] on 0 signals(%a)
  task.run %copy[0:8, 0:1] on 1 waits(%a >= 1)
}

// -----

// The merge follows the first split only when it is active, so both must still signal.
// CHECK-LABEL: task.program
// CHECK: task.run %attend[0:1, 0:1] on 0 signals(%splits, %first)
// CHECK: task.run %merge[0:1, 0:8] on 1 waits(%splits >= 2) signals(%first)
// CHECK: task.run %use[0:16, 0:1] on 2 waits(%first >= 2)
#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 3 max_rows 8 max_context 64 page_size 16 {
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
  %x.done = task.event "x.done"
  %splits = task.event "splits"
  %first = task.event "first"
  %merged = task.event "merged"
  task.run %embed[0:16, 0:1] on 0 signals(%x.done)
  task.run %attend[0:1, 0:1] on 0 signals(%splits, %first)
  task.run %attend[0:1, 1:2] on 1 waits(%x.done >= 1) signals(%splits)
  task.run %merge[0:1, 0:8] on 1 waits(%splits >= 2) signals(%merged)
  task.run %use[0:16, 0:1] on 2 waits(%first >= 1, %merged >= 1)
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %table = task.buffer "table" weight : memref<32x16xbf16>
  %x = task.buffer "x" scratch : memref<8x16xf32>
  // expected-error @+1 {{a task has no worker; mpk-place gives it one}}
  %embed = task.operator "embed" embedding(table = %table, output = %x)
  task.run %embed[0:16, 0:1]
}
