// The loader trusts how a weight is said to be made, so every edit of that is checked.
// RUN: mpk-opt %s --mpk-connect --split-input-file --verify-diagnostics

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
// expected-error @below {{--quantize is 'int2'; expected int8, int4 or fp8}}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 quantize "int2" {
  %e = task.event "e"
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  // expected-error @below {{expected the sources of a derived weight}}
  %w = task.buffer "w" weight selection [0, 1, 1] : memref<16x32xf32>
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
// expected-error @below {{buffer 'w' is packed, which only a derived matrix can be}}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %w = task.buffer "w" weight
      packing {code = "fp8", scale_depth = 0, zeros = false} : memref<16x32xf32>
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %w = task.buffer "w" weight sources ["c", tensor<16x32xui8>, "s", tensor<16xf32>]
      format {scheme = "fp8", code = "fp8", rows = 16, depth = 32, group = 32}
      // expected-error @below {{a scale is for 48 columns}}
      packing {code = "fp8", scale_depth = 48, zeros = false} : memref<16x32xf32>
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
// expected-error @below {{buffer 'w' has both a formula and a stored format}}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %w = task.buffer "w" weight formula "1" sources ["c", tensor<16x32xui8>, "s", tensor<16xf32>]
      format {scheme = "fp8", code = "fp8", rows = 16, depth = 32, group = 32}
      packing {code = "fp8", scale_depth = 0, zeros = false} : memref<16x32xf32>
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
// expected-error @below {{buffer 'w' must be made of whole matrices of one size}}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %w = task.buffer "w" weight sources ["c", tensor<16x32xui8>]
      format {scheme = "fp8", code = "fp8", rows = 16, depth = 32, group = 32}
      packing {code = "fp8", scale_depth = 0, zeros = false} : memref<16x32xf32>
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
// expected-error @below {{buffer 'w' must have the type and the rows of its sources}}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %w = task.buffer "w" weight sources ["a", tensor<8x32xf32>, "b", tensor<4x32xf32>] : memref<16x32xf32>
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
// expected-error @below {{the tensor of scales has shape [8]; expected [16, 1]}}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %w = task.buffer "w" weight sources ["c", tensor<16x32xui8>, "s", tensor<8xf32>]
      format {scheme = "fp8", code = "fp8", rows = 16, depth = 32, group = 32}
      packing {code = "fp8", scale_depth = 0, zeros = false} : memref<16x32xf32>
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
// expected-error @below {{buffer 'w' must be as wide as its stored matrix}}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %w = task.buffer "w" weight sources ["c", tensor<16x32xui8>, "s", tensor<16xf32>]
      format {scheme = "fp8", code = "fp8", rows = 16, depth = 32, group = 32}
      packing {code = "fp8", scale_depth = 0, zeros = false} : memref<16x64xf32>
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
// expected-error @below {{buffer 'w' must be its stored matrix, packed as that is}}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %w = task.buffer "w" weight sources ["c", tensor<16x32xui8>, "s", tensor<16xf32>]
      format {scheme = "fp8", code = "fp8", rows = 16, depth = 32, group = 32}
      packing {code = "int8", scale_depth = 0, zeros = false} : memref<16x32xf32>
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
// expected-error @below {{buffer 'w' must select its rows as [first, run, every]}}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %w = task.buffer "w" weight sources ["c", tensor<16x32xui8>, "s", tensor<16xf32>]
      format {scheme = "fp8", code = "fp8", rows = 16, depth = 32, group = 32}
      selection [0, 2, 1]
      packing {code = "fp8", scale_depth = 0, zeros = false} : memref<16x32xf32>
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
// expected-error @below {{buffer 'w' has rows that its stored matrix lacks}}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %w = task.buffer "w" weight sources ["c", tensor<16x32xui8>, "s", tensor<16xf32>]
      format {scheme = "fp8", code = "fp8", rows = 16, depth = 32, group = 32}
      selection [1, 16, 16]
      packing {code = "fp8", scale_depth = 0, zeros = false} : memref<16x32xf32>
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
// expected-error @below {{buffer 'w' stacks matrices whose columns are reordered}}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %w = task.buffer "w" weight sources [
      "c", tensor<8x8xi32>, "s", tensor<1x8xf32>, "g", tensor<32xi32>,
      "c", tensor<8x8xi32>, "s", tensor<1x8xf32>, "g", tensor<32xi32>]
      format {scheme = "gptq", code = "int8", rows = 8, depth = 32, group = 32, reordered = true}
      packing {code = "int8", scale_depth = 0, zeros = false} : memref<16x32xf32>
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %y = task.buffer "y" scratch : memref<8x32xf32>
  %w = task.buffer "w" weight sources ["v", tensor<16x32xf32>]
      packing {code = "fp8", scale_depth = 0, zeros = false} : memref<16x32xf32>
  // expected-error @below {{'table' cannot be packed}}
  %op = task.operator "op" embedding(table = %w, output = %y)
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x32xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %w = task.buffer "w" weight sources ["v", tensor<16x32xf32>]
      packing {code = "fp8", scale_depth = 0, zeros = false} : memref<16x32xf32>
  %g = task.buffer "g" weight : memref<16x32xf32>
  // expected-error @below {{'gate' must be packed as 'weight' is}}
  %op = task.operator "op" linear(input = %x, weight = %w, output = %y, gate = %g)
      {slices = 4, steps_ahead = 2, chunk = 512}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x32xf32>
  %y = task.buffer "y" scratch : memref<8x16xf32>
  %w = task.buffer "w" weight sources ["v", tensor<16x32xf32>]
      packing {code = "fp8", scale_depth = 0, zeros = false} : memref<16x32xf32>
  %o = task.buffer "o" weight : memref<32xi32>
  // expected-error @below {{'order' must be that of a quantised matrix's columns}}
  %op = task.operator "op" linear(input = %x, weight = %w, output = %y, order = %o)
      {slices = 4, steps_ahead = 2, chunk = 512}
}
