#ifndef MPK_COMPILER_ONNX_BUILDER_H
#define MPK_COMPILER_ONNX_BUILDER_H

#include "compiler/onnx/Prover.h"
#include "compiler/onnx/Symbolic.h"
#include "runtime/formats/WeightStore.h"
#include "runtime/formula/Evaluation.h"
#include "runtime/formula/TensorGraph.h"
#include "runtime/formula/Terms.h"
#include "runtime/quant/StoredFormat.h"
#include "support/Error.h"

#include <set>

namespace mpk::onnx {

using formula::Op;

class Builder;

/// A tensor of the graph being imported. Between operators, halves are kept as f32.
struct Value {
  const Builder *builder = nullptr;
  uint32_t tensor = 0;
  ElementType type = ElementType::F32;
  Shape shape;

  int64_t rank() const { return std::ssize(shape); }
  int64_t volume() const { return volumeOf(shape); }
  /// An element, as it is computed with. Extra leading indices are dropped, and an axis of extent 1
  /// takes any index, which is how ONNX broadcasts.
  Expr operator()(Exprs indices) const;
  /// By its place in row-major order.
  Expr flat(Expr place) const { return (*this)(formula::unflatten(place, shape)); }
};

/// Grows a tensor graph, and folds whatever follows from shapes and small constants alone.
class Builder {
public:
  /// Up to this many elements, a constant is part of the formulas that use it.
  static constexpr int64_t kMostFolded = 8;

  using Formula = std::function<Expr(const Exprs &indices)>;

  formula::Pool &pool() const { return tensors.pool(); }
  Value valueOf(uint32_t tensor) const;

  Value input(const std::string &name, ElementType type, const Shape &shape);
  /// Its bytes, which may be absent, are read only where they decide a shape.
  Value weight(const std::string &name, const StoredTensor &stored);
  Value literal(ElementType type, const Shape &shape, std::string_view bytes);
  Value literal(ElementType type, const Shape &shape, const std::vector<Scalar> &elements);
  /// From a formula for each element.
  Value list(ElementType type, const Shape &shape, const Exprs &elements);
  Value compute(ElementType type, const Shape &shape, const Formula &element);
  Value reshape(const Value &value, const Shape &shape);

  int64_t extentFor(Expr size) { return lengths.extentFor(symbolic.choose(size)); }

  /// For any extent, 0 included.
  Expr reduce(Op combiner, int64_t extent, const std::function<Expr(Expr)> &term) const;
  Expr sum(int64_t extent, const std::function<Expr(Expr)> &term) const {
    return reduce(Op::Add, extent, term);
  }

  /// Throws BadInput, and says what to do, if they depend on an input.
  std::vector<Scalar> elementsOf(const Value &value);
  /// The same, where they may be formulas of open lengths.
  Exprs formulasOf(const Value &value);
  /// For a formula that depends on no input.
  formula::Evaluation evaluationOf(Expr expr, Exprs indices);

  /// About the formula nodes that have been evaluated so far.
  int64_t foldingWork() const { return work; }

  /// A name for a tensor that only serves the current one.
  std::string nextName() const;

  /// A computed matrix that the tuned tasks could take as it is stored.
  struct QuantisedMatrix {
    uint32_t tensor;
    quant::StoredFormat format;
    std::vector<uint32_t> sources;
  };

  formula::TensorGraph tensors;
  // These remember their answers, also for a builder that is only read.
  mutable Lengths lengths{tensors};
  mutable Prover prover{*this};
  mutable Symbolic symbolic{*this};
  /// Whether a formula depends on an input.
  mutable Dependence isData{tensors, [this](Expr node) { return loadsInput(node); }};
  /// By the tensor of their codes.
  std::multimap<uint32_t, QuantisedMatrix> quantised;
  /// If it is set, it gets the names of the weights whose values are read.
  std::set<std::string> *weightsRead = nullptr;
  /// Of the value being made.
  std::string name;
  /// If it is set, it says whether the cast of a value to a half may change nothing.
  std::function<bool(const Value &)> isRounding;

private:
  bool loadsInput(Expr node) const;
  Scalar elementOf(uint32_t tensor, std::span<const Scalar> indices);
  /// A formula with one index, for each of its `count` values.
  std::vector<Scalar> tabulate(Expr expr, Expr place, int64_t count);

  std::map<uint32_t, std::string_view> weightBytes;
  std::map<std::pair<uint32_t, int64_t>, Scalar> knownElements;
  int evaluationDepth = 0;
  int64_t work = 0;
  int64_t workBeforeQuery = 0;
  int64_t literalBytes = 0;
};

/// As NumPy does. Throws BadInput.
Shape broadcast(const Shape &a, const Shape &b);
std::string describe(const Shape &shape);

} // namespace mpk::onnx

#endif
