#ifndef MPK_RUNTIME_FORMULA_TENSORGRAPH_H
#define MPK_RUNTIME_FORMULA_TENSORGRAPH_H

#include "runtime/formula/Expr.h"

#include <memory>

namespace mpk::formula {

struct Tensor {
  enum class Source { Input, Weight, Literal, Formula };

  std::string name;
  Source source = Source::Formula;
  ElementType type = ElementType::F32;
  Shape shape;
  /// Over the pool's axes. It loads only earlier tensors, and a reduction can only be its root.
  Expr formula = {};
  /// A literal's bytes.
  std::string contents = {};

  int64_t volume() const { return volumeOf(shape); }
  bool reduces() const { return formula && formula.is(Op::Reduce); }
};

/// Throws BadInput for a negative extent, or a rank or a volume over the limit.
void checkShape(const Shape &shape, int64_t mostElements = kMaxVolume);

/// Tensors that formulas compute from each other: `linalg.generic` ops without MLIR.
class TensorGraph {
public:
  struct Output {
    std::string name;
    uint32_t tensor;
  };

  Pool &pool() const { return *nodes; }
  const Tensor &operator[](uint32_t tensor) const { return tensors[tensor]; }
  uint32_t size() const { return tensors.size(); }

  /// For a graph that is only looked at, and never runs.
  void allowHugeShapes() { mostElements = int64_t(1) << 58; }
  void check(const Shape &shape) const { checkShape(shape, mostElements); }

  uint32_t add(Tensor tensor);
  /// Each reduction inside `formula` becomes a tensor of its own.
  uint32_t define(const std::string &name, const Shape &shape, Expr formula);
  void rename(uint32_t tensor, std::string name) { tensors[tensor].name = std::move(name); }
  Expr load(uint32_t tensor, Exprs indices) const;
  /// Whether the outputs need each tensor.
  std::vector<bool> findLive() const;

  std::vector<Output> outputs;

private:
  Expr separateReductions(const std::string &name, Expr formula, bool isRoot, ExprMap<Expr> &done);

  std::unique_ptr<Pool> nodes = std::make_unique<Pool>();
  std::deque<Tensor> tensors;
  int64_t mostElements = kMaxVolume;
};

} // namespace mpk::formula

#endif
