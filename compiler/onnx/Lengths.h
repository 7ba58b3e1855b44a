// A decoder is imported once for all its calls: the length of its past and its number of rows are
// symbols. A shape is still a list of numbers, in which an extent that varies has a stand-in: a
// number that no other extent has, and that is larger than its true value ever is. So operators
// broadcast and index as usual, and ask for the formula only to compute with an extent.

#ifndef MPK_COMPILER_ONNX_LENGTHS_H
#define MPK_COMPILER_ONNX_LENGTHS_H

#include "compiler/onnx/Dependence.h"

#include <map>

namespace mpk::onnx {

using formula::Expr;
using formula::Exprs;

/// Which calls of a decoder an import stands for.
struct Calls {
  enum class Count { Any, Least, More };

  /// The least is 0.
  Count past = Count::Any;
  /// The least is 1.
  Count rows = Count::Any;
};

/// Until it is opened, as for a network, every extent is fixed.
class Lengths {
public:
  explicit Lengths(const formula::TensorGraph &tensors);

  void open(Calls which, int64_t context);
  bool isOpen() const { return bool(rows); }

  Expr formulaOf(int64_t extent) const;
  /// Throws BadInput unless it is a sum of multiples of the lengths and a number.
  int64_t extentFor(Expr formula);
  bool varies(int64_t extent) const { return formulas.contains(extent); }
  bool varies(const Shape &shape) const;
  void expectFixed(const Shape &shape) const;
  /// That of these axes as one.
  int64_t joinedExtent(const Shape &shape);
  /// What the -1 in `to` stands for, if it must vary.
  std::optional<int64_t> inferExtent(const Shape &from, const Shape &to);
  /// Throws BadInput unless a reshape moves each element to the same indices at all lengths.
  void checkReshape(const Shape &from, const Shape &to) const;
  /// With words such as "past + rows" in their place.
  std::string spellStandIns(std::string message) const;

  bool isSymbol(Expr index) const;
  /// Whether its value changes with the lengths, at given indices.
  bool affect(Expr value) { return isOpen() && dependence(value); }
  bool affectTensor(uint32_t tensor) { return isOpen() && dependence.ofFormula(tensor); }
  /// Whether it has a length or an index of a varying axis.
  bool concern(Expr value) const;

  /// False only if these are never all at least 0 in a call of at most `longest` positions.
  /// It does not use that calls have only one row, which would simplify a row's index away.
  bool allow(Exprs nonNegative, int64_t longest) const;
  /// Throws BadInput if no position is left.
  void shorten(int64_t positions);

  Calls calls;
  /// The past is the constant 0 for calls that have none.
  Expr past;
  Expr rows;
  /// The most that `past + rows` is.
  int64_t limit = 0;

private:
  /// The volume before the first varying axis, then that from each varying axis to the next.
  Exprs layoutOf(const Shape &shape) const;

  formula::Pool &pool;
  Dependence dependence;
  /// Each symbol's index, and its value in the stand-ins.
  std::vector<std::pair<Expr, Expr>> symbols;
  std::map<int64_t, Expr> formulas;
};

} // namespace mpk::onnx

#endif
