#include "runtime/host/Derivation.h"

#include "runtime/formula/Evaluation.h"
#include "runtime/formula/Linear.h"
#include "runtime/formula/TensorGraph.h"
#include "runtime/formula/Terms.h"
#include "runtime/formula/Text.h"
#include "runtime/support/Error.h"
#include "runtime/support/Files.h"

#include <algorithm>
#include <cstring>

namespace mpk {
namespace {

using namespace formula;

/// A transpose or a slice, as nearly all derived weights are. In elements.
struct StridedView {
  std::string_view source;
  int64_t first;
  int64_t rowStride;
  int64_t columnStride;

  /// In squares, so that neither side is walked against its cache lines.
  template <size_t Bytes>
  void copy(Range rows, int64_t columns, char *destination) const {
    constexpr int64_t kSide = 32;
    for (int64_t left = 0; left < columns; left += kSide)
      for (int64_t row = rows.begin; row < rows.end; ++row)
        for (int64_t column = left; column < std::min(left + kSide, columns); ++column)
          std::memcpy(destination + ((row - rows.begin) * columns + column) * Bytes,
                      &source[(first + row * rowStride + column * columnStride) * Bytes], Bytes);
  }
};

std::optional<StridedView> viewOf(Expr body, Expr row, Expr column,
                                  const std::vector<const StoredTensor *> &sources) {
  if (!body.is(Op::Load) || !isTunedType(body->type))
    return std::nullopt;
  const StoredTensor &source = *sources[body->number];
  Expr place = flatten(*body->pool, body->operands, source.shape);
  int64_t rowStride = Linear(place).factorOf(row);
  int64_t columnStride = Linear(place).factorOf(column);
  Expr rest = place - row * rowStride - column * columnStride;
  if (!rest.is(Op::Constant))
    return std::nullopt;
  return StridedView{source.bytes, rest->value.integer, rowStride, columnStride};
}

} // namespace

void deriveWeight(const Buffer &weight, const WeightStore &store, int64_t rowsAtOnce,
                  const std::function<void(std::string_view)> &take) {
  std::vector<const StoredTensor *> sources;
  for (const Derivation::Source &source : weight.derivation->sources) {
    checkShape(source.shape);
    sources.push_back(store.find(source.name));
  }
  Pool pool;
  Expr body = parseFormula(
      pool, weight.derivation->formula, weight.shape, sources.size(), [&](size_t n, Exprs indices) {
        return pool.load(int64_t(n), *sources[n]->type, sources[n]->shape, std::move(indices));
      });
  body = cast(weight.type, body);
  Expr row = weight.shape.size() == 2 ? pool.axis(0, weight.rows()) : pool.integer(0);
  Expr column = pool.axis(std::ssize(weight.shape) - 1, weight.columns());
  std::optional<StridedView> view = viewOf(body, row, column, sources);
  Evaluation evaluation(body, {row, column}, [&](int64_t n, std::span<const Scalar> indices) {
    return loadScalar(*sources[n]->type, sources[n]->bytes, placeOf(indices, sources[n]->shape));
  });

  std::string piece;
  for (int64_t first = 0; first < weight.rows(); first += rowsAtOnce) {
    Range rows = {first, std::min(first + rowsAtOnce, weight.rows())};
    piece.resize(rows.size() * weight.rowBytes());
    if (view && isHalf(weight.type))
      view->copy<2>(rows, weight.columns(), piece.data());
    else if (view)
      view->copy<4>(rows, weight.columns(), piece.data());
    else
      for (int64_t i = 0; i < rows.size(); ++i)
        for (int64_t j = 0; j < weight.columns(); ++j)
          storeScalar(weight.type, piece.data(), i * weight.columns() + j,
                      evaluation.at(std::array{first + i, j}));
    take(piece);
  }
  for (const StoredTensor *source : sources)
    if (source->isMapped)
      releaseMappedPages(source->bytes);
}

} // namespace mpk
