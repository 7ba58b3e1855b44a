#ifndef MPK_PASSES_GRAPH_SCALAROPS_H
#define MPK_PASSES_GRAPH_SCALAROPS_H

#include "runtime/formula/Expr.h"

namespace mpk::graph {

/// The upstream op that each operator of a formula is, by the family of its operands. Functions of
/// one real are `math.` and their own spelling.
struct ScalarOp {
  formula::Op op;
  std::string_view ofReals;
  std::string_view ofSigned;
  std::string_view ofUnsigned;
};

inline constexpr ScalarOp kScalarOps[] = {
    {formula::Op::Add, "arith.addf", "arith.addi", "arith.addi"},
    {formula::Op::Sub, "arith.subf", "arith.subi", "arith.subi"},
    {formula::Op::Mul, "arith.mulf", "arith.muli", "arith.muli"},
    {formula::Op::Div, "arith.divf", "arith.divsi", "arith.divui"},
    {formula::Op::Rem, "arith.remf", "arith.remsi", "arith.remui"},
    {formula::Op::Min, "arith.minimumf", "arith.minsi", "arith.minui"},
    {formula::Op::Max, "arith.maximumf", "arith.maxsi", "arith.maxui"},
    {formula::Op::Pow, "math.powf", "math.ipowi", ""},
    {formula::Op::And, "", "arith.andi", "arith.andi"},
    {formula::Op::Or, "", "arith.ori", "arith.ori"},
    {formula::Op::Xor, "", "arith.xori", "arith.xori"},
    {formula::Op::Shl, "", "arith.shli", "arith.shli"},
    {formula::Op::Shr, "", "arith.shrsi", "arith.shrui"},
    {formula::Op::Select, "arith.select", "arith.select", "arith.select"},
    {formula::Op::Checked, "", "graph.checked_index", ""},
    {formula::Op::Neg, "arith.negf", "", ""},
    {formula::Op::Abs, "math.absf", "math.absi", ""},
    {formula::Op::Rint, "math.roundeven", "", ""}};

} // namespace mpk::graph

#endif
