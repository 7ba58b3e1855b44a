// RUN: mpk-opt %s --mpk-verify --mpk-merge-events --mpk-verify | FileCheck %s
// RUN: sed 's/16 tiled_for 2 idle_tasks_wait {/16 {/' %s | not mpk-opt --mpk-verify 2>&1 \
// RUN:   | FileCheck %s --check-prefix=SKIPPED

// Only the merge orders the first split before `use`, and it is idle in a short step.
// SKIPPED: race: {{.*}} (in steps that end before position 32)
// CHECK: task.program {{.*}} tiled_for 2 idle_tasks_wait
// CHECK: task.run %use[0:16, 0:1] on 2 waits(%merged >= 1){{$}}
#gpu = {name = "t", arch = 90, sm_count = 4, shared_bytes = 101376, memory_bytes = 1, gb_per_s = 0}
task.program target #gpu workers 3 max_rows 8 max_context 64
    page_size 16 tiled_for 2 idle_tasks_wait {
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
  %x.done = task.event "x.done"
  %splits = task.event "splits"
  %merged = task.event "merged"
  task.run %embed[0:16, 0:1] on 0 signals(%x.done)
  task.run %attend[0:1, 0:1] on 0 signals(%splits)
  task.run %attend[0:1, 1:2] on 1 waits(%x.done >= 1) signals(%splits)
  task.run %merge[0:1, 0:8] on 1 waits(%splits >= 2) signals(%merged)
  task.run %use[0:16, 0:1] on 2 waits(%merged >= 1, %x.done >= 1)
}
