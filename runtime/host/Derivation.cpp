#include "runtime/host/Derivation.h"

#include "runtime/formula/Evaluation.h"
#include "runtime/formula/Linear.h"
#include "runtime/formula/TensorGraph.h"
#include "runtime/formula/Terms.h"
#include "runtime/formula/Text.h"
#include "support/Error.h"
#include "support/Files.h"

#include <algorithm>
#include <cstring>

namespace mpk {
namespace {

using namespace formula;

struct ParsedFormula {
  explicit ParsedFormula(const Buffer &weight) {
    const std::vector<Derivation::Source> &sources = weight.derivation->sources;
    for (const Derivation::Source &source : sources)
      checkShape(source.shape);
    body = cast(weight.type, parseFormula(pool, weight.derivation->formula, weight.shape,
                                          sources.size(), [&](size_t n, Exprs indices) {
                                            return pool.load(int64_t(n), sources[n].type,
                                                             sources[n].shape, std::move(indices));
                                          }));
    row = weight.shape.size() == 2 ? pool.axis(0, weight.rows()) : pool.integer(0);
    column = pool.axis(std::ssize(weight.shape) - 1, weight.columns());
  }

  bool isCopy() const { return body.is(Op::Load) && isTunedType(body->type); }

  Pool pool;
  Expr body;
  Expr row;
  Expr column;
};

/// Rows whose elements lie evenly spaced in one stored tensor, as those of nearly all derived
/// weights do. In squares, so that neither side is walked against its cache lines.
template <size_t Bytes>
void copyStrided(std::string_view source, std::span<const int64_t> starts, int64_t columns,
                 int64_t stride, char *destination) {
  constexpr int64_t kSide = 32;
  for (int64_t left = 0; left < columns; left += kSide)
    for (int64_t row = 0; row < std::ssize(starts); ++row)
      for (int64_t column = left; column < std::min(left + kSide, columns); ++column)
        std::memcpy(destination + (row * columns + column) * Bytes,
                    &source[(starts[row] + column * stride) * Bytes], Bytes);
}

void computeRows(const Buffer &weight, const std::vector<const StoredTensor *> &sources,
                 int64_t rowsAtOnce, const RowSink &take) {
  ParsedFormula parsed(weight);
  auto load = [&](int64_t n, std::span<const Scalar> indices) {
    return loadScalar(*sources[n]->type, sources[n]->bytes, placeOf(indices, sources[n]->shape));
  };
  const StoredTensor *copied = parsed.isCopy() ? sources[parsed.body->number] : nullptr;
  Expr place = copied ? flatten(parsed.pool, parsed.body->operands, copied->shape) : parsed.column;
  int64_t stride = Linear(place).factorOf(parsed.column);
  Expr start = place - parsed.column * stride;
  bool isStrided = copied && !start.dependsOn(parsed.column);
  Evaluation evaluation(isStrided ? start : parsed.body, {parsed.row, parsed.column}, load);

  int64_t columns = weight.columns();
  std::string piece;
  for (int64_t first = 0; first < weight.rows(); first += rowsAtOnce) {
    std::vector<int64_t> starts(std::min(rowsAtOnce, weight.rows() - first));
    piece.resize(starts.size() * columns * bytesOf(weight.type));
    for (int64_t i = 0; i < std::ssize(starts); ++i)
      if (isStrided)
        starts[i] = evaluation.at(std::array<int64_t, 2>{first + i, 0}).integer;
      else
        for (int64_t j = 0; j < columns; ++j)
          storeScalar(weight.type, piece.data(), i * columns + j,
                      evaluation.at(std::array{first + i, j}));
    if (isStrided)
      (isHalf(weight.type) ? copyStrided<2> : copyStrided<4>)(copied->bytes, starts, columns,
                                                              stride, piece.data());
    take(piece);
  }
  for (const StoredTensor *source : sources)
    if (source->isMapped)
      releaseMappedPages(source->bytes);
}

} // namespace

void deriveWeight(const Buffer &weight, const WeightStore &store, int64_t rowsAtOnce,
                  const RowSink &take) {
  std::vector<const StoredTensor *> sources;
  if (!weight.derivation)
    sources.push_back(store.bind(weight.name));
  else
    for (const Derivation::Source &source : weight.derivation->sources)
      sources.push_back(store.bind(source.name));
  if (weight.derivation && !weight.derivation->formula.empty())
    return computeRows(weight, sources, rowsAtOnce, take);

  size_t pieceBytes = rowsAtOnce * weight.columns() * bytesOf(weight.type);
  for (const StoredTensor *source : sources)
    for (size_t first = 0; first < source->bytes.size(); first += pieceBytes) {
      std::string_view piece = source->bytes.substr(first, pieceBytes);
      take(piece);
      if (source->isMapped)
        releaseMappedPages(piece);
    }
}

std::optional<std::vector<ViewIndex>> viewOf(const Buffer &weight) {
  if (!weight.derivation || weight.derivation->formula.empty() ||
      weight.derivation->sources.size() != 1 || weight.packing || weight.share)
    return std::nullopt;
  ParsedFormula parsed(weight);
  if (!parsed.isCopy())
    return std::nullopt;
  std::vector<ViewIndex> indices;
  for (Expr index : parsed.body->operands) {
    int64_t perRow = Linear(index).factorOf(parsed.row);
    int64_t perColumn = Linear(index).factorOf(parsed.column);
    Expr first = index - parsed.row * perRow - parsed.column * perColumn;
    if (!first.is(Op::Constant) || perRow < 0 || perColumn < 0)
      return std::nullopt;
    indices.push_back({first->value.integer, perRow, perColumn});
  }
  return indices;
}

} // namespace mpk
