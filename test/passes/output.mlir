// The output replaces no input, and a failure leaves the old file whole.

// RUN: cp %s %t && ln -sf %t %t.link
// RUN: not mpk-opt %t -o %t.link 2>&1 | FileCheck %s
// RUN: not mpk-opt -o %t < %t 2>&1 | FileCheck %s
// RUN: not mpk-opt %S/task/tile.mlir --mpk-tile='target=%t' -o %t 2>&1 | FileCheck %s
// CHECK: would destroy an input

// RUN: not mpk-opt %s --mpk-verify -o %t
// RUN: diff %s %t

// RUN: mpk-opt %s -o %t
// RUN: mpk-opt %s | diff %t -

module {}
