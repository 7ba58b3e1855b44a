// RUN: mpk-opt %s --mpk-print-regions --split-input-file --verify-diagnostics

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x20xf32>
  %y = task.buffer "y" scratch : memref<8x10xf32>
  %m = task.buffer "m" weight : memref<10x6xbf16>
  %v = task.buffer "v" weight : memref<4xf32>
  %op = task.operator "op" custom(input0 = %x, input1 = %x, weight0 = %m, weight1 = %v, output = %y)
      {function = "f", language = "cuda", source = "", granule = 4, shared_bytes = 0,
       input0_group = 2, input0_per = 1, weight0_group = 1, weight0_per = 1,
       weight1_group = 1, weight1_per = 3}
  // expected-remark @+1 {{reads x[2:5, 8:16], reads x[2:5, 0:20], reads m[4:8, 0:6], reads v[0:1, 1:3], writes y[2:5, 4:8]}}
  task.run %op[1:2, 2:5]
  // expected-remark @+1 {{reads x[0:1, 16:20], reads x[0:1, 0:20], reads m[8:10, 0:6], reads v[0:1, 2:4], writes y[0:1, 8:10]}}
  task.run %op[2:3, 0:1]
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x20xf32>
  %y = task.buffer "y" scratch : memref<8x10xf32>
  // expected-error @+1 {{'function' must be a C identifier, found 'f(); g'}}
  %op = task.operator "op" custom(input0 = %x, output = %y)
      {function = "f(); g", language = "cuda", source = "", granule = 1, shared_bytes = 0}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x20xf32>
  %y = task.buffer "y" scratch : memref<8x10xf32>
  // expected-error @+1 {{'language' must be cuda or nvvm, found 'ptx'}}
  %op = task.operator "op" custom(input0 = %x, output = %y)
      {function = "f", language = "ptx", source = "", granule = 1, shared_bytes = 0}
}

// -----

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x20xf32>
  %y = task.buffer "y" scratch : memref<8x10xf32>
  // expected-error @+1 {{'input0' must make 10 groups of 1, found a length of 20}}
  %op = task.operator "op" custom(input0 = %x, output = %y)
      {function = "f", language = "cuda", source = "", granule = 1, shared_bytes = 0,
       input0_group = 1, input0_per = 1}
}
