// RUN: mpk-opt %s --mpk-tile='workers=2 prefill-chunk=512' --mpk-connect --mpk-place \
// RUN:   --mpk-merge-events --mpk-plan-memory --mpk-verify -o %t.placed
// RUN: FileCheck %s < %t.placed
// CHECK: task.plan prompt rows 512 {
// CHECK: task.operator "inner.stage" stage(input = %{{.*}}, output = %[[STAGED:.*]]) {members = 2
// CHECK: %[[READY:.*]] = task.event "inner.stage.done0"
// CHECK: %[[INNER:.*]] = task.operator "inner" tiled_linear({{.*}}input = %[[STAGED]], {{.*}} wgmma = 1
// CHECK: task.run %[[INNER]][0:1, 0:1] on 0 waits(%[[READY]] >= 2)
// CHECK: task.run %[[INNER]][1:2, 0:1] on 1 waits(%[[READY]] >= 2)

// Any member may have written any row, so a reader must wait for them all.
// RUN: sed 's/inner.stage.done0 >= 2/inner.stage.done0 >= 1/' %t.placed | not mpk-opt --mpk-verify 2>&1 \
// RUN:   | FileCheck %s --check-prefix=RACE
// RACE: race: {{.*}}inner.stage{{.*}}prompt

// The work of a missing member would be left undone.
// RUN: sed '/tiled_linear/s/members = 2/members = 3/' %t.placed | not mpk-opt --mpk-verify 2>&1 \
// RUN:   | FileCheck %s --check-prefix=MEMBERS
// MEMBERS: no task of 'inner' computes [2, 0] (in the prompt plan)

// RUN: sed 's/pipelined = 1 : i64, ring[^}]*slices/pipelined = 1 : i64, slices/' %t.placed \
// RUN:   | not mpk-opt --mpk-verify 2>&1 | FileCheck %s --check-prefix=RING
// RING: 'pipelined' needs a ring
// RUN: mpk-opt %s --mpk-tile='target=a100 workers=2' | sed '/tiled_linear/s/stage_bytes/over_ring = 1, &/' \
// RUN:   | not mpk-opt --mpk-verify 2>&1 | FileCheck %s --check-prefix=OVER
// OVER: it has 'over_ring', and no operator has a ring

graph.model context 1024 {
  %tokens = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<1024x256xbf16>
  %inner = graph.weight "inner.weight" : tensor<256x256xbf16>
  %x = graph.embedding %tokens, %table : (tensor<?xi32>, tensor<1024x256xbf16>) -> tensor<?x256xf32>
  %y = graph.linear %x, %inner : (tensor<?x256xf32>, tensor<256x256xbf16>) -> tensor<?x256xf32>
  %z = graph.linear %y, %table : (tensor<?x256xf32>, tensor<1024x256xbf16>) -> tensor<?x1024xf32>
  graph.output %z : tensor<?x1024xf32>
}
