#ifndef MPK_COMPILER_DECODER_PROBE_H
#define MPK_COMPILER_DECODER_PROBE_H

#include "compiler/onnx/Import.h"

#include <unordered_set>

namespace mpk::decoder {

using formula::Expr;
using formula::Exprs;
using formula::Op;

/// What each input of a graph is taken for.
struct Roles {
  std::string tokens;
  /// These two are empty if the graph lacks them.
  std::string mask;
  std::string positions;
  std::vector<std::string> pasts;
};

/// A graph as it runs on one sequence without padding: `rows` new tokens after `past` cached ones.
/// Nothing is computed, so the sizes cost nothing. Once pointwise operators and views are
/// substituted, a formula no longer shows how an exporter happened to spell them.
class Probe {
public:
  Probe(const onnx::Source &source, const Roles &roles, int64_t past, int64_t rows);

  formula::Pool &pool() const { return builder.pool(); }
  const formula::Tensor &tensorOf(Expr load) const { return builder.tensors[load->number]; }

  /// Loads only inputs, weights and reductions.
  Expr flat(Expr value);
  /// The reduction that `value` loads, if it is one of this kind.
  const formula::Tensor *reductionOf(Expr value, Op combiner) const;
  /// The term of the reduction that `load` loads, at `index`. It is not flat.
  Expr termOf(Expr load, Expr index) const;

  /// Whether it depends on the tokens or on the cache.
  bool isData(Expr value);
  /// Whether it depends on neither data nor the row.
  bool isFixed(Expr value) { return !isData(value) && !value.dependsOn(row); }
  Exprs dataLoadsOf(Expr value);
  bool isTokens(Expr value) const { return value.is(Op::Load) && value->number == tokens; }

  /// One index for each purpose and extent, so that equal values are the same node.
  Expr indexFor(std::string_view purpose, int64_t extent);
  Expr column(int64_t width) { return indexFor("column", width); }
  /// A function that computes `value`, which is no data, from these indices.
  std::function<double(std::initializer_list<int64_t>)> functionOf(Expr value, Exprs indices);
  /// Lowers `positionLimit` to where a table that `value` reads at `index` would end.
  void limitByTables(Expr value, Expr index);
  /// That of the exported value that a flat formula came from.
  std::string nameOf(Expr value) const;

  onnx::Builder builder;
  int64_t past;
  int64_t rows;
  /// The index of a new token. Its position is `past` more.
  Expr row;
  /// Over `row` and a column.
  Expr logits;
  int64_t vocabulary = 0;
  /// The outputs that could be a cache.
  std::vector<onnx::Value> presents;
  /// Scores for a product of 1 whose mask has been found causal. Layers mostly share theirs.
  std::unordered_set<Expr, formula::ExprHash> causalScores;
  /// No more positions than this are computed as the graph would.
  int64_t positionLimit = INT64_MAX;

private:
  int64_t tokens = 0;
  std::vector<bool> isDataTensor;
  formula::ExprMap<bool> isDataNode;
  formula::ExprMap<Expr> flattened;
  formula::ExprMap<uint32_t> origins;
  std::map<std::pair<std::string_view, int64_t>, Expr> indices;
  int depth = 0;
};

} // namespace mpk::decoder

#endif
