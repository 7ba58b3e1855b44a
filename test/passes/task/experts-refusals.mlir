// What the experts' tasks refuse.
// RUN: mpk-opt %s --mpk-connect --split-input-file --verify-diagnostics

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x32xf32>
  %r = task.buffer "r" scratch : memref<8x4xf32>
  %h = task.buffer "h" scratch : memref<8x32xf32>
  %w = task.buffer "w" weight : memref<128x32xbf16>
  // expected-error @below {{'top_k' must be at most 4, found 5}}
  %op = task.operator "op" experts_up(input = %x, output = %h, router = %r, weight = %w)
      {experts = 4, top_k = 5, tiles = 1, slices = 1, steps = 1}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x32xf32>
  %r = task.buffer "r" scratch : memref<8x4xf32>
  %h = task.buffer "h" scratch : memref<8x32xf32>
  %w = task.buffer "w" weight : memref<128x32xbf16>
  // expected-error @below {{'tiles' times 'slices' must be at most 16}}
  %op = task.operator "op" experts_up(input = %x, output = %h, router = %r, weight = %w)
      {experts = 4, top_k = 2, tiles = 16, slices = 2, steps = 1}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x32xf32>
  %r = task.buffer "r" scratch : memref<8x4xf32>
  %h = task.buffer "h" scratch : memref<8x32xf32>
  %w = task.buffer "w" weight : memref<128x32xbf16>
  // expected-error @below {{'slices' must be at most 1, the steps of a row, found 2}}
  %op = task.operator "op" experts_up(input = %x, output = %h, router = %r, weight = %w)
      {experts = 4, top_k = 2, tiles = 1, slices = 2, steps = 1}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x32xf32>
  %r = task.buffer "r" scratch : memref<8x4xf32>
  %h = task.buffer "h" scratch : memref<8x32xf32>
  %w = task.buffer "w" weight : memref<130x32xbf16>
  // expected-error @below {{'weight' must be 128x32, found 130x32}}
  %op = task.operator "op" experts_up(input = %x, output = %h, router = %r, weight = %w)
      {experts = 4, top_k = 2, tiles = 1, slices = 1, steps = 1}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x32xf32>
  %r = task.buffer "r" scratch : memref<8x3xf32>
  %h = task.buffer "h" scratch : memref<8x32xf32>
  %w = task.buffer "w" weight : memref<128x32xbf16>
  // expected-error @below {{'router' must be 8x4, found 8x3}}
  %op = task.operator "op" experts_up(input = %x, output = %h, router = %r, weight = %w)
      {experts = 4, top_k = 2, tiles = 1, slices = 1, steps = 1}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x32xf32>
  %r = task.buffer "r" scratch : memref<8x4xf32>
  %h = task.buffer "h" scratch : memref<8x16xf32>
  %w = task.buffer "w" weight : memref<128x32xbf16>
  // expected-error @below {{'output' must be 8x32, found 8x16}}
  %op = task.operator "op" experts_up(input = %x, output = %h, router = %r, weight = %w)
      {experts = 4, top_k = 2, tiles = 1, slices = 1, steps = 1}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x32xf32>
  %r = task.buffer "r" scratch : memref<8x4xf32>
  %h = task.buffer "h" scratch : memref<8x32xf32>
  %w = task.buffer "w" weight : memref<128x32xbf16>
  // expected-error @below {{this experts_up has no use for a parameter 'normalises'}}
  %op = task.operator "op" experts_up(input = %x, output = %h, router = %r, weight = %w)
      {experts = 4, top_k = 2, tiles = 1, slices = 1, steps = 1, normalises = 1}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x32xf32>
  %r = task.buffer "r" scratch : memref<8x4xf32>
  %h = task.buffer "h" scratch : memref<8x16xf32>
  %w = task.buffer "w" weight : memref<128x16xbf16>
  // expected-error @below {{'input' must be 8x32, found 8x16}}
  %op = task.operator "op" experts_down(input = %h, output = %x, router = %r, weight = %w)
      {experts = 4, top_k = 2, tiles = 1, slices = 1, steps = 1}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x32xbf16>
  %r = task.buffer "r" scratch : memref<8x4xf32>
  %h = task.buffer "h" scratch : memref<8x32xf32>
  %w = task.buffer "w" weight : memref<128x16xbf16>
  // expected-error @below {{'output' must hold f32, found bf16}}
  %op = task.operator "op" experts_down(input = %h, output = %x, router = %r, weight = %w)
      {experts = 4, top_k = 2, tiles = 1, slices = 1, steps = 1}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x32xf32>
  %r = task.buffer "r" scratch : memref<8x4xf32>
  %h = task.buffer "h" scratch : memref<8x32xf32>
  %w = task.buffer "w" weight : memref<128x16xbf16>
  // expected-error @below {{this experts_down has no use for a parameter 'activation'}}
  %op = task.operator "op" experts_down(input = %h, output = %x, router = %r, weight = %w)
      {experts = 4, top_k = 2, tiles = 1, slices = 1, steps = 1, activation = "silu"}
}
