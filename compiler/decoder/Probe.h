#ifndef MPK_COMPILER_DECODER_PROBE_H
#define MPK_COMPILER_DECODER_PROBE_H

#include "compiler/decoder/Roles.h"

#include <unordered_set>

namespace mpk::decoder {

using formula::Expr;
using formula::Exprs;
using formula::Op;

/// A graph as it runs on one sequence without padding, for any number of new tokens after any
/// number of cached ones. Once pointwise operators and views are substituted, a formula no longer
/// shows how an exporter happened to spell them.
class Probe {
public:
  Probe(const onnx::Source &source, const Roles &roles, onnx::Calls calls, int64_t context);

  formula::Pool &pool() const { return builder.pool(); }
  const formula::Tensor &tensorOf(Expr load) const { return builder.tensors[load->number]; }

  /// Loads only inputs, weights and reductions.
  Expr flat(Expr value) const { return builder.symbolic.flat(value); }
  /// The reduction that `value` loads, if it is one of this kind.
  const formula::Tensor *reductionOf(Expr value, Op combiner) const;
  /// The term of the reduction that `load` loads, at `index`. It is not flat.
  Expr termOf(Expr load, Expr index) const;

  /// Whether it depends on the tokens or on the cache.
  bool isData(Expr value) const { return builder.isData(value); }
  /// For what is no data: whether it depends on the row or on the lengths.
  bool isPositional(Expr value) const { return value.dependsOn(row) || lengths.affect(value); }
  bool isFixed(Expr value) const { return !isData(value) && !isPositional(value); }
  Exprs dataLoadsOf(Expr value) const;
  bool isTokens(Expr value) const { return value.is(Op::Load) && value->number == tokens; }
  /// Over `position` in place of `row`. Null if it depends on the lengths in another way.
  Expr byPosition(Expr value) const { return builder.prover.byPosition(value, row, position); }

  /// One index for each purpose and extent, so that equal values are the same node.
  Expr indexFor(std::string_view purpose, int64_t extent);
  Expr column(int64_t width) { return indexFor("column", width); }
  /// A function that computes `value`, which is no data, from these indices.
  std::function<double(std::initializer_list<int64_t>)> functionOf(Expr value, Exprs indices);
  /// That of the exported value that a flat formula came from.
  std::string nameOf(Expr value) const;
  std::string nameOfOutput(size_t output) const;

  /// Throws BadInput if this output was imported as it is only for fewer positions than the limit.
  /// A cache that keeps only its last positions lowers the limit instead.
  void checkAssumptions(size_t logits);

  const onnx::Source &source;
  const Roles &roles;
  onnx::Builder builder;
  onnx::Lengths &lengths = builder.lengths;
  /// The stand-ins for the number of new tokens, and for that with the past.
  int64_t rows = 0;
  int64_t total = 0;
  /// The index of a new token, and its position, which is the past's length more.
  Expr row;
  Expr position;
  std::vector<onnx::Value> outputs;
  /// What has been shown of scores. Layers mostly share their mask.
  std::unordered_set<Expr, formula::ExprHash> shownMasks;

private:
  onnx::Value feed(const onnx::Port &port);

  int64_t tokens = 0;
  std::map<std::pair<std::string_view, int64_t>, Expr> indices;
};

} // namespace mpk::decoder

#endif
