// A pass that finds nothing of its kind fails.

// RUN: not mpk-opt %s --mpk-verify 2>&1 | FileCheck %s
// RUN: not mpk-opt %s --mpk-connect 2>&1 | FileCheck %s
// RUN: not mpk-opt %s --mpk-place --mpk-merge-events --mpk-plan-memory 2>&1 | FileCheck %s
// RUN: not mpk-opt %s --mpk-print-regions 2>&1 | FileCheck %s
// RUN: not mpk-opt %s --pass-pipeline='builtin.module(task.program(mpk-verify))' 2>&1 | FileCheck %s
// RUN: not mpk-opt %S/tile.mlir --mpk-fuse --mpk-verify --mpk-tile 2>&1 | FileCheck %s
// CHECK: there is no task.program; --mpk-tile or --mpk-pipeline makes one

// RUN: not mpk-opt %s --mpk-fuse 2>&1 | FileCheck %s --check-prefix=GRAPH
// RUN: not mpk-opt %S/tile-network.mlir --split-input-file --mpk-shard 2>&1 \
// RUN:   | FileCheck %s --check-prefix=GRAPH
// GRAPH: there is no graph.model

module {}
