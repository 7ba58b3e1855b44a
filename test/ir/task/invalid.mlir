// RUN: mpk-opt %s --split-input-file --verify-diagnostics

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  // expected-error @+1 {{cannot be in a program}}
  %0 = arith.constant 1 : i32
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  // expected-note @+1 {{first declared here}}
  %e = task.event "e"
  // expected-error @+1 {{repeats the name "e"}}
  %f = task.event "e"
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  // expected-error @+1 {{expected a plain static memref of rank 1 or 2, found 'memref<?x4xf32>'}}
  %x = task.buffer "x" scratch : memref<?x4xf32>
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  // expected-error @+1 {{expected elements of bf16, f16, f32, f64, i1 or integers of 8 to 64 bits, found 'i4'}}
  %x = task.buffer "x" scratch : memref<4xi4>
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  // expected-error @+1 {{has an offset, which only scratch buffers have}}
  %x = task.buffer "x" weight at 0 : memref<4xf32>
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  // expected-error @+1 {{must have frequencies if it is a rotary table}}
  %x = task.buffer "x" rotary : memref<64x4xf32>
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  // expected-error @+1 {{has the operand 'input' twice}}
  %op = task.operator "op" norm(input = %x, input = %x)
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  // expected-error @+1 {{expected a role for each of 1 buffers, found 0}}
  %op = "task.operator"(%x) <{name = "op", kind = "norm", roles = [], parameters = {}}> : (!task.buffer) -> !task.operator
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  // expected-error @+1 {{expected an i64, a float or a string for "a", found true}}
  %op = task.operator "op" norm() {a = true}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %op = task.operator "op" end()
  // expected-error @+1 {{expected a tile of two ranges, found 1}}
  task.run %op[0:1]
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %op = task.operator "op" end()
  // expected-error @+1 {{expected a range with 0 <= begin < end, found 3:3}}
  task.run %op[0:1, 3:3]
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %op = task.operator "op" end()
  // expected-error @+1 {{expected a worker below 2, found 2}}
  task.run %op[0:1, 0:1] on 2
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %op = task.operator "op" end()
  %e = task.event "e"
  // expected-error @+1 {{expected a count for each of 1 waits, found 0}}
  "task.run"(%op, %e) <{tile = array<i32: 0, 1, 0, 1>, counts = array<i32>, operandSegmentSizes = array<i32: 1, 1, 0>}> : (!task.operator, !task.event) -> ()
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %op = task.operator "op" end()
  %e = task.event "e"
  // expected-error @+1 {{expected a wait for at least 1 signal, found 0}}
  task.run %op[0:1, 0:1] waits(%e >= 0)
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %op = task.operator "op" end()
  %e = task.event "e"
  // expected-error @+1 {{signals an event twice}}
  task.run %op[0:1, 0:1] signals(%e, %e)
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  // expected-error @+1 {{operator 'op': there is no kind 'nonsense'; expected one of append,}}
  %op = task.operator "op" nonsense(banana = %x)
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  // expected-error @+1 {{this positions has no use for an operand 'banana'; it takes output}}
  %op = task.operator "op" positions(banana = %x)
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
  // expected-error @+1 {{'weight' must be a weight, found scratch}}
  %op = task.operator "op" norm(input = %x, weight = %x, output = %x) {epsilon = 1.0}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  // expected-error @+1 {{expected a float as the parameter 'cap'}}
  %op = task.operator "op" pointwise(input = %x, output = %x) {cap = 1}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  // expected-error @+1 {{this end has no use for a parameter 'a'; it takes none}}
  %op = task.operator "op" end() {a = 1}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  // expected-error @+1 {{format: scheme: expected one of}}
  %w = task.buffer "w" weight format {scheme = "gguf", code = "int4", rows = 8, depth = 8, group = 8} : memref<8x8xf32>
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  // expected-error @+1 {{packing: zeros: expected true or false}}
  %w = task.buffer "w" weight packing {code = "fp8", scale_depth = 0, zeros = 8} : memref<8x8xf32>
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  // expected-error @+1 {{expected a dictionary of booleans, integers and strings}}
  %w = task.buffer "w" weight packing "fp8" : memref<8x8xf32>
}

// -----

// expected-error @+1 {{target: the key "arch" is missing}}
task.program target {name = "t"} workers 2 max_rows 8 max_context 64 page_size 16 {
}
