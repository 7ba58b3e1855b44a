// RUN: mpk-opt %s --mpk-verify --split-input-file --verify-diagnostics

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %table = task.buffer "table" weight : memref<32x16xbf16>
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %embed = task.operator "embed" embedding(table = %table, output = %x)
  %copy = task.operator "copy" pointwise(input = %x, output = %y)
  %e = task.event "e"
  task.run %embed[0:16, 0:1] on 0 signals(%e)
  task.run %copy[0:16, 0:1] on 1 waits(%e >= 1)
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %table = task.buffer "table" weight : memref<32x16xbf16>
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %embed = task.operator "embed" embedding(table = %table, output = %x)
  %copy = task.operator "copy" pointwise(input = %x, output = %y)
  // expected-note @+1 {{'embed#0'}}
  task.run %embed[0:16, 0:1] on 0
  // expected-error @+2 {{race: }}
  // expected-note @+1 {{'copy#0'}}
  task.run %copy[0:16, 0:1] on 1
}

// -----

// The signaller is behind the waiter in one queue.
#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %table = task.buffer "table" weight : memref<32x16xbf16>
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %embed = task.operator "embed" embedding(table = %table, output = %x)
  %copy = task.operator "copy" pointwise(input = %x, output = %y)
  %e = task.event "e"
  // expected-error @+2 {{deadlock: }}
  // expected-note @+1 {{'copy#0'}}
  task.run %copy[0:16, 0:1] on 0 waits(%e >= 1)
  // expected-note @+1 {{'embed#0'}}
  task.run %embed[0:16, 0:1] on 0 signals(%e)
}

// -----

// The tiles leave a gap.
#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %table = task.buffer "table" weight : memref<32x16xbf16>
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %embed = task.operator "embed" embedding(table = %table, output = %x)
  %copy = task.operator "copy" pointwise(input = %x, output = %y)
  task.run %embed[0:15, 0:1] on 0
  // expected-error @+2 {{uninitialized: }}
  // expected-note @+1 {{'copy#0'}}
  task.run %copy[0:16, 0:1] on 0
}

// -----

// The next step could start while a task of this one runs.
#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %table = task.buffer "table" weight : memref<32x16xbf16>
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %embed = task.operator "embed" embedding(table = %table, output = %x)
  // expected-error @+2 {{race: }}
  // expected-note @+1 {{'embed#0'}}
  task.run %embed[0:8, 0:1] on 0
  // expected-note @+1 {{closes the step}}
  task.run %embed[8:16, 0:1] on 1
}

// -----

// Safe while the merge is active, but not when it skips its wait.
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
  %e = task.event "e"
  task.run %embed[0:16, 0:1] on 0
  // expected-note @+1 {{'attend#0'}}
  task.run %attend[0:1, 0:1] on 0
  task.run %attend[0:1, 1:2] on 0 signals(%e)
  task.run %merge[0:1, 0:8] on 1 waits(%e >= 1)
  // expected-error @+2 {{(in steps that end before position 32)}}
  // expected-note @+1 {{'use#0'}}
  task.run %use[0:16, 0:1] on 1
}
