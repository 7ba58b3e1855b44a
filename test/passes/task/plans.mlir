// RUN: mpk-opt %s --mpk-start-program='workers=4' --mpk-choose-tiles -o %t.chosen
// RUN: FileCheck %s --check-prefix=CHOSEN < %t.chosen
// CHOSEN: graph.model context 64 attributes {task.plans = array<i64: 8>}
// CHOSEN: task.choice = {pipelined{{.*}} wide_rows = 64 {{.*}} task.choice.8 = {chunk =

// Each plan has its own tiles and events, over the program's buffers.
// RUN: sed -E 's/(choice.8 = [^}]*tasks = )4/\12/' %t.chosen \
// RUN:   | mpk-opt --mpk-lower-graph --mpk-connect --mpk-place --mpk-merge-events --mpk-plan-memory \
// RUN:     --mpk-verify -o %t.placed
// RUN: FileCheck %s < %t.placed
// CHECK: task.operator "inner" linear(input = %[[X:[a-z.]*]], {{.*}} wide_rows = 64
// CHECK-COUNT-4: task.run %inner[
// CHECK: task.plan rows 8 {
// CHECK-NOT: task.buffer
// CHECK: %[[INNER:.*]] = task.operator "inner" linear(input = %[[X]],
// CHECK-NOT: wide_rows
// CHECK-NEXT: task.event
// CHECK-NEXT: task.run %[[INNER]][0:128, 0:1]
// CHECK-NEXT: task.run %[[INNER]][128:256, 0:1]

// A fault in one plan is found, though the other is sound.
// RUN: sed '/task.plan/,$s/ waits([^)]*)//' %t.placed | not mpk-opt --mpk-verify 2>&1 \
// RUN:   | FileCheck %s --check-prefix=RACE
// RACE: race: {{.*}} (in the plan for 8 rows)
// RUN: sed '/task.plan/,$s/task.run %inner_[0-9]*/task.run %inner/' %t.placed | not mpk-opt 2>&1 \
// RUN:   | FileCheck %s --check-prefix=FOREIGN
// FOREIGN: uses an operator or an event of another plan
// RUN: sed '/task.plan/,$s/linear(\(.*\)) {/linear(\1) {activation = "relu", /' %t.placed \
// RUN:   | not mpk-opt --mpk-verify 2>&1 | FileCheck %s --check-prefix=OTHER
// OTHER: operator 'inner': its 'activation' differs from the main plan's
// RUN: sed 's/i64: 8>/i64: 64>/' %t.chosen | not mpk-opt --mpk-lower-graph 2>&1 \
// RUN:   | FileCheck %s --check-prefix=ROWS
// ROWS: task.plans has a plan of 64 rows; expected 1 to 63

// RUN: mpk-opt %s --mpk-tile='workers=4 max-rows=8' | FileCheck %s --check-prefix=ONE
// ONE-NOT: task.plan rows

graph.model context 64 {
  %tokens = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<1024x256xbf16>
  %inner = graph.weight "inner.weight" : tensor<256x256xbf16>
  %x = graph.embedding %tokens, %table : (tensor<?xi32>, tensor<1024x256xbf16>) -> tensor<?x256xf32>
  %y = graph.linear %x, %inner : (tensor<?x256xf32>, tensor<256x256xbf16>) -> tensor<?x256xf32>
  %z = graph.linear %y, %table : (tensor<?x256xf32>, tensor<1024x256xbf16>) -> tensor<?x1024xf32>
  graph.output %z : tensor<?x1024xf32>
}
