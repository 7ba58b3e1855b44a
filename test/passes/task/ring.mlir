// Rings that would hang or overrun, and bad tunings.
// RUN: mpk-opt %s --mpk-connect --split-input-file --verify-diagnostics

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x64xf32>
  %w = task.buffer "w" weight : memref<16x64xbf16>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  // expected-error @+1 {{'ring_slots'}}
  %op = task.operator "op" linear(input = %x, weight = %w, output = %y) {slices = 16, steps_ahead = 1, chunk = 1024,
      ring_slots = 25, ring_segment = 1024, ring_in_flight = 2}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x64xf32>
  %w = task.buffer "w" weight : memref<16x64xbf16>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  // expected-error @+1 {{'ring_in_flight'}}
  %op = task.operator "op" linear(input = %x, weight = %w, output = %y) {slices = 16, steps_ahead = 1, chunk = 1024,
      ring_slots = 4, ring_segment = 1024, ring_in_flight = 4}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x64xf32>
  %w = task.buffer "w" weight : memref<16x64xbf16>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  // expected-error @+1 {{'ring_in_flight'}}
  %op = task.operator "op" linear(input = %x, weight = %w, output = %y) {slices = 16, steps_ahead = 1, chunk = 1024,
      ring_slots = 4, ring_segment = 1024, ring_in_flight = 0}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x64xf32>
  %w = task.buffer "w" weight : memref<16x64xbf16>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  // expected-error @+1 {{'ring_segment'}}
  %op = task.operator "op" linear(input = %x, weight = %w, output = %y) {slices = 16, steps_ahead = 1, chunk = 1024,
      ring_slots = 4, ring_segment = 512, ring_in_flight = 2}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x64xf32>
  %w = task.buffer "w" weight : memref<16x64xbf16>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  // expected-error @+1 {{no use for a parameter 'ring_}}
  %op = task.operator "op" linear(input = %x, weight = %w, output = %y) {slices = 16, steps_ahead = 1, chunk = 1024,
      ring_segment = 1024, ring_in_flight = 2}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x48xf32>
  %w = task.buffer "w" weight : memref<16x48xbf16>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  // expected-error @+1 {{a ring takes only weights whose rows are whole steps of 64 bytes}}
  %op = task.operator "op" linear(input = %x, weight = %w, output = %y) {slices = 16, steps_ahead = 1, chunk = 1024,
      ring_slots = 4, ring_segment = 1024, ring_in_flight = 2}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 precise {
  %x = task.buffer "x" scratch : memref<8x64xf32>
  %w = task.buffer "w" weight : memref<16x64xf16>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  // expected-error @+1 {{whole steps of 64 bytes, which need no widening,}}
  %op = task.operator "op" linear(input = %x, weight = %w, output = %y) {slices = 16, steps_ahead = 1, chunk = 1024,
      ring_slots = 4, ring_segment = 1024, ring_in_flight = 2}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x64xf32>
  %w = task.buffer "w" weight : memref<16x64xbf16>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  // expected-error @+1 {{'steps_ahead' must be a multiple of 2, the steps in a slot, found 1}}
  %op = task.operator "op" linear(input = %x, weight = %w, output = %y) {slices = 8, steps_ahead = 1, chunk = 1024,
      ring_slots = 4, ring_segment = 1024, ring_in_flight = 2}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x64xf32>
  %w = task.buffer "w" weight : memref<16x64xbf16>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  // expected-error @+1 {{'ring_slots' must be at least 6, for an iteration and those in flight, found 4}}
  %op = task.operator "op" linear(input = %x, weight = %w, output = %y) {slices = 4, steps_ahead = 4, chunk = 1024,
      ring_slots = 4, ring_segment = 1024, ring_in_flight = 2}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x64xf32>
  %w = task.buffer "w" weight : memref<16x64xbf16>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  // expected-error @+1 {{for a task beside the ring}}
  %op = task.operator "op" linear(input = %x, weight = %w, output = %y) {slices = 16, steps_ahead = 1, chunk = 1024,
      ring_slots = 6, ring_segment = 1024, ring_in_flight = 2}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x64xf32>
  %w = task.buffer "w" weight : memref<16x64xbf16>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %first = task.operator "first" linear(input = %x, weight = %w, output = %y) {slices = 16, steps_ahead = 1, chunk = 1024,
      ring_slots = 4, ring_segment = 1024, ring_in_flight = 2}
  // expected-error @+1 {{its ring differs from an earlier operator's, and a kernel has one}}
  %op = task.operator "op" linear(input = %x, weight = %w, output = %y) {slices = 16, steps_ahead = 1, chunk = 1024,
      ring_slots = 3, ring_segment = 1024, ring_in_flight = 2}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
// expected-error @+1 {{there is no choice 'ring' (did you mean 'ring_kib'?); expected one of}}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 tuning {ring = 128} {
  %e = task.event "e"
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
// expected-error @+1 {{'ring_kib' is 7; expected one of 0,}}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 tuning {ring_kib = 7} {
  %e = task.event "e"
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
// expected-error @+1 {{'ring_kib' is}}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 tuning {ring_kib = "128"} {
  %e = task.event "e"
}
