// A task reads every expert's weights, and has a place for each of a row's choices, so its regions
// do not depend on the routing.
// RUN: mpk-opt %s --mpk-print-regions --verify-diagnostics

#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 2 max_rows 8 max_context 64 page_size 16 {
  %x = task.buffer "x" scratch : memref<8x32xf32>
  %r = task.buffer "r" scratch : memref<8x4xf32>
  %h = task.buffer "h" scratch : memref<8x48xf32>
  %y = task.buffer "y" scratch : memref<8x32xf32>
  %u = task.buffer "u" weight : memref<160x32xbf16>
  %d = task.buffer "d" weight : memref<128x20xbf16>
  %up = task.operator "up" experts_up(input = %x, router = %r, weight = %u, output = %h)
      {experts = 4, top_k = 2, tiles = 1, slices = 1, steps = 1}
  %down = task.operator "down" experts_down(input = %h, router = %r, weight = %d, residual = %x,
      output = %y) {experts = 4, top_k = 2, tiles = 1, slices = 1, steps = 1}
  // expected-remark @+1 {{reads u[0:160, 0:32], reads r[0:8, 0:4], reads x[0:8, 0:32], writes h[0:8, 16:20], writes h[0:8, 40:44]}}
  task.run %up[16:20, 0:1]
  // expected-remark @+1 {{reads d[0:128, 0:20], reads r[0:8, 0:4], reads x[0:8, 16:32], writes y[0:8, 16:32], reads h[0:8, 0:20], reads h[0:8, 24:44]}}
  task.run %down[16:32, 0:1]
}
