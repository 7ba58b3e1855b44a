// RUN: mpk-opt %s --mpk-print-regions --verify-diagnostics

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
  %w = task.buffer "w" weight : memref<16x16xbf16>
  %b = task.buffer "b" weight : memref<16xbf16>
  %project = task.operator "project" linear(input = %y, weight = %w, bias = %b, residual = %x,
      output = %z) {slices = 4, steps_ahead = 2, chunk = 256}
  // expected-remark @+1 {{reads table[0:32, 0:16], writes x[0:8, 4:12]}}
  task.run %embed[4:12, 0:1]
  // expected-remark @+1 {{writes values[0:1, 0:1], writes partials[0:8, 0:18], writes y[0:8, 0:16]}}
  task.run %attend[0:1, 0:1]
  // expected-remark @+1 {{writes values[0:1, 1:2], writes partials[0:8, 18:36], from position 32}}
  task.run %attend[0:1, 1:2]
  // expected-remark @+1 {{reads partials[2:4, 0:36], writes y[2:4, 0:16], from position 32}}
  task.run %merge[0:1, 2:4]
  // expected-remark @+1 {{reads y[0:8, 0:16], reads w[3:9, 0:16], reads b[0:1, 3:9], reads x[0:8, 3:9], writes z[0:8, 3:9]}}
  task.run %project[3:9, 0:1]
}
