// What the kinds of task refuse. Every pass checks this as it reads a program.
// RUN: mpk-opt %s --mpk-connect --split-input-file --verify-diagnostics

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
// expected-error @+1 {{--workers is 5, but each needs an SM of its own; t takes 1 to 4}}
task.program target #gpu workers 5 max_rows 8 max_context 64 page_size 16 {
  %e = task.event "e"
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
// expected-error @+1 {{buffer 'x' is at 8; expected a multiple of 16}}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch at 8 : memref<8x16xf32>
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
// expected-error @+1 {{buffer 'x' has a dimension of 0}}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x0xf32>
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  // expected-error @+1 {{there is no kind 'scan'; expected one of append,}}
  %op = task.operator "op" scan()
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  // expected-error @+1 {{the operand 'output' is missing}}
  %op = task.operator "op" pointwise(input = %x)
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  // expected-error @+1 {{this pointwise has no use for an operand 'gate'}}
  %op = task.operator "op" pointwise(input = %x, gate = %x, output = %y)
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  // expected-error @+1 {{this pointwise has no use for a parameter 'slices'}}
  %op = task.operator "op" pointwise(input = %x, output = %y) {slices = 4}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  // expected-error @+1 {{'table' must be a weight, found scratch}}
  %op = task.operator "op" embedding(table = %x, output = %y)
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x24xf32>
  // expected-error @+1 {{'output' must be 8x16, found 8x24}}
  %op = task.operator "op" pointwise(input = %x, output = %y)
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xbf16>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  // expected-error @+1 {{'input' must hold f32, found bf16}}
  %op = task.operator "op" pointwise(input = %x, output = %y)
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  // expected-error @+1 {{'activation' must be silu, relu, gelu, gelu_tanh, soft_cap or scale, found 'tanh'}}
  %op = task.operator "op" pointwise(input = %x, output = %y) {activation = "tanh"}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  // expected-error @+1 {{it writes 'x' over its operand 'x'; no task works in place}}
  %op = task.operator "op" pointwise(input = %x, output = %x)
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch at 0 : memref<8x16xf32>
  %y = task.buffer "y" scratch at 256 : memref<8x16xf32>
  // expected-error @+1 {{it writes 'y' over its operand 'x'}}
  %op = task.operator "op" pointwise(input = %x, output = %y)
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  // expected-error @+1 {{a task has the range 8:17; expected one within 0:16}}
  %op = task.operator "op" pointwise(input = %x, output = %y)
  task.run %op[8:17, 0:1]
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %table = task.buffer "table" weight : memref<32x16xbf16>
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %logits = task.buffer "logits" output : memref<8x40xf32>
  // expected-error @+1 {{the table has 32 rows, too few for the 40 tokens that 'logits' scores}}
  %op = task.operator "op" embedding(table = %table, output = %x)
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %w = task.buffer "w" weight : memref<5xf32>
  // expected-error @+1 {{rows of 16 are not whole groups of 5}}
  %op = task.operator "op" norm(input = %x, weight = %w, output = %y) {epsilon = 1.0}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %w = task.buffer "w" weight : memref<16xf32>
  // expected-error @+1 {{'epsilon' must be finite, found inf}}
  %op = task.operator "op" norm(input = %x, weight = %w, output = %y) {epsilon = 1.0e300}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %w = task.buffer "w" weight : memref<16x16xbf16>
  // expected-error @+1 {{the parameter 'slices' is missing}}
  %op = task.operator "op" linear(input = %x, weight = %w, output = %y)
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %w = task.buffer "w" weight : memref<16x16xbf16>
  // expected-error @+1 {{'slices' must be 1 to 16, found 32}}
  %op = task.operator "op" linear(input = %x, weight = %w, output = %y) {slices = 32}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %w = task.buffer "w" weight : memref<16x16xbf16>
  // expected-error @+1 {{'slices' must be a power of two, found 3}}
  %op = task.operator "op" linear(input = %x, weight = %w, output = %y) {slices = 3}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %w = task.buffer "w" weight : memref<16x16xbf16>
  // expected-error @+1 {{'chunk' must be a multiple of 1024, found 256}}
  %op = task.operator "op" linear(input = %x, weight = %w, output = %y) {slices = 16, steps_ahead = 2, chunk = 256}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %w = task.buffer "w" weight : memref<16x16xbf16>
  // expected-error @+1 {{it needs 140288 bytes of shared memory, and t has 98944 for a task}}
  %op = task.operator "op" linear(input = %x, weight = %w, output = %y) {slices = 4, steps_ahead = 2, chunk = 8192}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %k = task.buffer "k" cache : memref<1x15xbf16>
  %v = task.buffer "v" cache : memref<1x16xbf16>
  // expected-error @+1 {{the head size must be even and at most 256, found 15}}
  %op = task.operator "op" attention(query = %x, key = %x, value = %x, key_cache = %k, value_cache = %v, output = %y) {scale = 1.0, tile = 16, run = 32, splits = 1, queries = 8}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %k = task.buffer "k" cache : memref<1x16xbf16>
  %v = task.buffer "v" cache : memref<1x16xbf16>
  // expected-error @+1 {{'run' must be a multiple of 'tile', found 40}}
  %op = task.operator "op" attention(query = %x, key = %x, value = %x, key_cache = %k, value_cache = %v, output = %y) {scale = 1.0, tile = 16, run = 40, splits = 1, queries = 8}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %k = task.buffer "k" cache : memref<1x16xbf16>
  // expected-error @+1 {{'key_cache' must be a cache of its own, found one with 2 uses}}
  %op = task.operator "op" attention(query = %x, key = %x, value = %x, key_cache = %k, value_cache = %k, output = %y) {scale = 1.0, tile = 16, run = 32, splits = 1, queries = 8}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %k = task.buffer "k" cache : memref<1x16xbf16>
  %v = task.buffer "v" cache : memref<1x16xbf16>
  %r = task.buffer "r" rotary frequencies(dense<1.0> : tensor<9xf32>) : memref<64x16xf32>
  // expected-error @+1 {{'rotary' must have 1 to 8 frequencies, found 9}}
  %op = task.operator "op" attention(query = %x, key = %x, value = %x, key_cache = %k, value_cache = %v, output = %y, rotary = %r) {scale = 1.0, tile = 16, run = 32, splits = 1, queries = 8}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %k = task.buffer "k" cache : memref<1x16xbf16>
  %v = task.buffer "v" cache : memref<1x16xbf16>
  %p = task.buffer "p" scratch : memref<8x36xf32>
  // expected-error @+1 {{its partials must belong to one attention_merge operator, found 0}}
  %op = task.operator "op" attention(query = %x, key = %x, value = %x, key_cache = %k, value_cache = %v, output = %y, partials = %p) {scale = 1.0, tile = 16, run = 32, splits = 2, queries = 8}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %k = task.buffer "k" cache : memref<1x16xbf16>
  %v = task.buffer "v" cache : memref<1x16xbf16>
  %p = task.buffer "p" scratch : memref<8x36xf32>
  %z = task.buffer "z" scratch : memref<8x16xf32>
  // expected-error @+1 {{its merge must have the same output}}
  %op = task.operator "op" attention(query = %x, key = %x, value = %x, key_cache = %k, value_cache = %v, output = %y, partials = %p) {scale = 1.0, tile = 16, run = 32, splits = 2, queries = 8}
  %merge = task.operator "merge" attention_merge(partials = %p, output = %z)
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x32xf32>
  %y = task.buffer "y" scratch : memref<8x32xf32>
  %k = task.buffer "k" cache : memref<2x16xbf16>
  %v = task.buffer "v" cache : memref<2x16xbf16>
  // expected-error @+1 {{a task has the range 0:2; expected a single index}}
  %op = task.operator "op" attention(query = %x, key = %x, value = %x, key_cache = %k, value_cache = %v, output = %y) {scale = 1.0, tile = 16, run = 32, splits = 1, queries = 8}
  task.run %op[0:2, 0:1]
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %logits = task.buffer "logits" output : memref<8x40xf32>
  %c = task.buffer "c" scratch : memref<8x2xi32>
  // expected-error @+1 {{'part_width' must be a multiple of 512, found 600}}
  %op = task.operator "op" argmax_part(input = %logits, output = %c) {part_width = 600}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %k = task.buffer "k" cache : memref<1x16xbf16>
  %v = task.buffer "v" cache : memref<1x16xbf16>
  %p = task.buffer "p" scratch : memref<8x36xf32>
  // expected-error @below {{'splits' must be at most 1, the runs in a window, found 2}}
  %op = task.operator "op" attention(query = %x, key = %x, value = %x, key_cache = %k,
      value_cache = %v, output = %y, partials = %p)
      {scale = 1.0, tile = 16, run = 32, queries = 8, splits = 2, window = 32}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %k = task.buffer "k" cache : memref<1x16xbf16>
  %v = task.buffer "v" cache : memref<1x16xbf16>
  %r = task.buffer "r" rotary frequencies(dense<1.0> : tensor<16xf32>) short_positions 8
      : memref<64x16xf32>
  // expected-error @below {{'rotary' must be 72x16, found 64x16}}
  %op = task.operator "op" attention(query = %x, key = %x, value = %x, key_cache = %k,
      value_cache = %v, output = %y, rotary = %r)
      {scale = 1.0, tile = 16, run = 32, queries = 8, splits = 1}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
// expected-error @below {{buffer 'x' can have short positions only as a rotary table}}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch short_positions 4 : memref<8x16xf32>
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %t = task.buffer "t" weight : memref<32x16xf32>
  %p = task.buffer "p" weight : memref<32x16xf32>
  // expected-error @below {{--max-context is 64, and the model has only 32 positions}}
  %op = task.operator "op" embedding(table = %t, positions = %p, output = %y)
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  // expected-error @below {{the parameter 'cap' is missing}}
  %op = task.operator "op" pointwise(input = %x, output = %y) {activation = "soft_cap"}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %k = task.buffer "k" cache group 1 : memref<1x16xbf16>
  %v = task.buffer "v" cache : memref<1x16xbf16>
  // expected-error @+1 {{'value_cache' must be in group 1, as 'key_cache' is, found 0}}
  %op = task.operator "op" attention(query = %x, key = %x, value = %x, key_cache = %k, value_cache = %v, output = %y) {scale = 1.0, tile = 16, run = 32, splits = 1, queries = 8}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
// expected-error @+1 {{buffer 'k' is in group 4; expected 0 to 3}}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %k = task.buffer "k" cache group 4 : memref<1x16xbf16>
  %v = task.buffer "v" cache group 4 : memref<1x16xbf16>
  %op = task.operator "op" attention(query = %x, key = %x, value = %x, key_cache = %k, value_cache = %v, output = %y) {scale = 1.0, tile = 16, run = 32, splits = 1, queries = 8}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
// expected-error @+1 {{buffer 'x' has a group, which only a cache can}}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch group 1 : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %k = task.buffer "k" cache : memref<1x16xbf16>
  %v = task.buffer "v" cache : memref<1x16xbf16>
  %op = task.operator "op" attention(query = %x, key = %x, value = %x, key_cache = %k, value_cache = %v, output = %y) {scale = 1.0, tile = 16, run = 32, splits = 1, queries = 8}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
// expected-error @+1 {{buffer 'k' is in group 1, but no cache is in group 0}}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %k = task.buffer "k" cache group 1 : memref<1x16xbf16>
  %v = task.buffer "v" cache group 1 : memref<1x16xbf16>
  %op = task.operator "op" attention(query = %x, key = %x, value = %x, key_cache = %k, value_cache = %v, output = %y) {scale = 1.0, tile = 16, run = 32, splits = 1, queries = 8}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %w = task.buffer "w" weight : memref<16x16xbf16>
  %x = task.buffer "x" scratch : memref<8x16xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  // expected-error @below {{'on_output_rows' is for a result that is only sent, and 'next' uses it}}
  %op = task.operator "op" linear(input = %x, weight = %w, output = %y)
      {slices = 1, steps_ahead = 1, chunk = 256, on_output_rows = 1}
  %next = task.operator "next" pointwise(input = %y, output = %x)
}
