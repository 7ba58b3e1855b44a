// RUN: mpk-opt %s --split-input-file --verify-diagnostics

task.program target {} workers 2 max_rows 8 max_context 64 page_size 16 {
  // expected-error @+1 {{cannot be in a program}}
  %0 = arith.constant 1 : i32
}

// -----

task.program target {} workers 2 max_rows 8 max_context 64 page_size 16 {
  // expected-note @+1 {{first declared here}}
  %e = task.event "e"
  // expected-error @+1 {{repeats the name "e"}}
  %f = task.event "e"
}

// -----

task.program target {} workers 2 max_rows 8 max_context 64 page_size 16 {
  // expected-error @+1 {{expected a plain static memref of rank 1 or 2, found 'memref<?x4xf32>'}}
  %x = task.buffer "x" scratch : memref<?x4xf32>
}

// -----

task.program target {} workers 2 max_rows 8 max_context 64 page_size 16 {
  // expected-error @+1 {{expected elements of bf16, f16, f32, f64, i1 or integers of 8 to 64 bits, found 'i4'}}
  %x = task.buffer "x" scratch : memref<4xi4>
}

// -----

task.program target {} workers 2 max_rows 8 max_context 64 page_size 16 {
  // expected-error @+1 {{has an offset, which only scratch buffers have}}
  %x = task.buffer "x" weight at 0 : memref<4xf32>
}

// -----

task.program target {} workers 2 max_rows 8 max_context 64 page_size 16 {
  // expected-error @+1 {{must have frequencies if it is a rotary table}}
  %x = task.buffer "x" rotary : memref<64x4xf32>
}

// -----

task.program target {} workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  // expected-error @+1 {{has the operand 'input' twice}}
  %op = task.operator "op" norm(input = %x, input = %x)
}

// -----

task.program target {} workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x16xf32>
  // expected-error @+1 {{expected a role for each of 1 buffers, found 0}}
  %op = "task.operator"(%x) <{name = "op", kind = "norm", roles = [], parameters = {}}> : (!task.buffer) -> !task.operator
}

// -----

task.program target {} workers 2 max_rows 8 max_context 64 page_size 16 {
  // expected-error @+1 {{expected an i64, a float or a string for "a", found true}}
  %op = task.operator "op" norm() {a = true}
}

// -----

task.program target {} workers 2 max_rows 8 max_context 64 page_size 16 {
  %op = task.operator "op" norm()
  // expected-error @+1 {{expected a tile of two ranges, found 1}}
  task.run %op[0:1]
}

// -----

task.program target {} workers 2 max_rows 8 max_context 64 page_size 16 {
  %op = task.operator "op" norm()
  // expected-error @+1 {{expected a range with 0 <= begin < end, found 3:3}}
  task.run %op[0:1, 3:3]
}

// -----

task.program target {} workers 2 max_rows 8 max_context 64 page_size 16 {
  %op = task.operator "op" norm()
  // expected-error @+1 {{expected a worker below 2, found 2}}
  task.run %op[0:1, 0:1] on 2
}

// -----

task.program target {} workers 2 max_rows 8 max_context 64 page_size 16 {
  %op = task.operator "op" norm()
  %e = task.event "e"
  // expected-error @+1 {{expected a count for each of 1 waits, found 0}}
  "task.run"(%op, %e) <{tile = array<i32: 0, 1, 0, 1>, counts = array<i32>, operandSegmentSizes = array<i32: 1, 1, 0>}> : (!task.operator, !task.event) -> ()
}

// -----

task.program target {} workers 2 max_rows 8 max_context 64 page_size 16 {
  %op = task.operator "op" norm()
  %e = task.event "e"
  // expected-error @+1 {{expected a wait for at least 1 signal, found 0}}
  task.run %op[0:1, 0:1] waits(%e >= 0)
}

// -----

task.program target {} workers 2 max_rows 8 max_context 64 page_size 16 {
  %op = task.operator "op" norm()
  %e = task.event "e"
  // expected-error @+1 {{signals an event twice}}
  task.run %op[0:1, 0:1] signals(%e, %e)
}
