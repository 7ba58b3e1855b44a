// The passes that mpk-tile stands for, one by one.
// RUN: mpk-opt %s --mpk-start-program='workers=4 max-rows=8' -o %t.started
// RUN: FileCheck %s --check-prefix=STARTED < %t.started
// RUN: mpk-opt %t.started --mpk-choose-tiles -o %t.chosen
// RUN: FileCheck %s --check-prefix=CHOSEN < %t.chosen
// RUN: mpk-opt %t.chosen --mpk-lower-graph -o %t.lowered
// RUN: mpk-opt %s --mpk-tile='workers=4 max-rows=8' | diff - %t.lowered

// STARTED: graph.model
// STARTED: task.program {{.*}} workers 4 max_rows 8 max_context 64
// STARTED-NEXT: graph.model

// The graph beside the program stays as it is.
// CHOSEN-NOT: task.choice
// CHOSEN: task.program
// CHOSEN: graph.linear {{.*}} {task.choice = {chunk = {{.*}}, tasks = 4 : i64}}

// A choice can be edited, and is then kept.
// RUN: sed 's/tasks = 4/tasks = 2/' %t.chosen | mpk-opt --mpk-choose-tiles --mpk-lower-graph \
// RUN:   | FileCheck %s --check-prefix=EDITED
// EDITED: task.run %head[0:512, 0:1]
// EDITED-NEXT: task.run %head[512:1024, 0:1]
// RUN: sed 's/slices = [0-9]*/slices = 3/' %t.chosen | not mpk-opt --mpk-lower-graph 2>&1 \
// RUN:   | FileCheck %s --check-prefix=WRONG
// WRONG: 'slices' must be a power of two, found 3
// RUN: sed 's/tasks = 4/unit_offset = 1, &/' %t.chosen | not mpk-opt --mpk-lower-graph 2>&1 \
// RUN:   | FileCheck %s --check-prefix=MEANING
// MEANING: task.choice: unit_offset: unknown key

// RUN: not mpk-opt %s --mpk-start-program=hidden-states --mpk-choose-tiles --mpk-lower-graph 2>&1 \
// RUN:   | FileCheck %s --check-prefix=HEAD
// HEAD: the graph still has its output head
// RUN: mpk-opt %s --mpk-start-program=hidden-states --mpk-select-outputs --mpk-select-outputs \
// RUN:   | FileCheck %s --check-prefix=HIDDEN
// HIDDEN: task.program
// HIDDEN: %[[X:.*]] = graph.embedding
// HIDDEN-NEXT: graph.output %[[X]]
// RUN: mpk-opt %s --mpk-start-program=keep-hidden-states --mpk-select-outputs --mpk-select-outputs \
// RUN:   | FileCheck %s --check-prefix=KEPT
// KEPT: task.program
// KEPT: %[[X:.*]] = graph.embedding
// KEPT: graph.output {{.*}} named ["hidden_states"](%[[X]] : tensor<?x256xf32>)

// RUN: mpk-opt %s --mpk-start-program=tensor-parallel=2 --mpk-shard \
// RUN:   | FileCheck %s --check-prefix=SHARDED
// SHARDED-NOT: graph.share
// SHARDED: task.program
// SHARDED: graph.share

// Only the rows that a step asks for go through the head and its exchange.
// RUN: mpk-opt %s --mpk-tile='workers=4 tensor-parallel=2' -o %t.sharded
// RUN: sed '/ send(/s/{on_output_rows.*//' %t.sharded | not mpk-opt --mpk-connect 2>&1 \
// RUN:   | FileCheck %s --check-prefix=SEND
// SEND: it needs 'on_output_rows' if 'head.gather' writes an output

// RUN: not mpk-opt %t.started --mpk-lower-graph 2>&1 | FileCheck %s --check-prefix=UNCHOSEN
// UNCHOSEN: a graph.linear has no task.choice; mpk-choose-tiles gives it one
// RUN: not mpk-opt %t.chosen --mpk-connect 2>&1 | FileCheck %s --check-prefix=EARLY
// EARLY: it still holds its graph; mpk-lower-graph makes tasks of that
// RUN: not mpk-opt %t.lowered --mpk-choose-tiles 2>&1 | FileCheck %s --check-prefix=LATE
// LATE: the program holds no graph

graph.model context 64 {
  %tokens = graph.tokens : tensor<?xi32>
  %table = graph.weight "table" : tensor<1024x256xbf16>
  %x = graph.embedding %tokens, %table : (tensor<?xi32>, tensor<1024x256xbf16>) -> tensor<?x256xf32>
  %y = graph.linear %x, %table : (tensor<?x256xf32>, tensor<1024x256xbf16>) -> tensor<?x1024xf32>
  graph.output %y : tensor<?x1024xf32>
}
