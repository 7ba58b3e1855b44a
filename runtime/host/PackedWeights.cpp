#include "runtime/host/PackedWeights.h"

#include "runtime/formats/Scalar.h"
#include "runtime/quant/Rounding.h"
#include "runtime/support/Error.h"
#include "runtime/support/Files.h"

#include <cstring>

namespace mpk {
namespace {

/// By its bits, since a conversion for each element would take most of a load's time.
const std::vector<float> &valuesOfHalves(ElementType type) {
  auto tabulate = [](ElementType half) {
    std::vector<float> values;
    for (uint32_t bits = 0; bits <= UINT16_MAX; ++bits)
      values.push_back(
          static_cast<float>(loadScalar(half, {reinterpret_cast<char *>(&bits), 2}, 0).real()));
    return values;
  };
  static const std::vector<float> ofBf16 = tabulate(ElementType::BF16);
  static const std::vector<float> ofF16 = tabulate(ElementType::F16);
  return type == ElementType::BF16 ? ofBf16 : ofF16;
}

void widen(const char *row, ElementType type, std::vector<float> &values) {
  if (!isHalf(type)) {
    std::memcpy(values.data(), row, values.size() * sizeof(float));
    return;
  }
  const std::vector<float> &table = valuesOfHalves(type);
  for (size_t i = 0; i < values.size(); ++i) {
    uint16_t bits = 0;
    std::memcpy(&bits, row + 2 * i, sizeof bits);
    values[i] = table[bits];
  }
}

void roundAndPack(const Buffer &weight, const WeightStore &store, int64_t rowsAtOnce,
                  const RowSink &take) {
  const quant::Packing &packing = *weight.packing;
  if (packing != quant::Packing::ofRounded(packing.code) || !isTunedType(weight.type))
    throw BadInput("'{}' cannot be rounded to its packing", weight.name);
  int64_t group = packing.scaleDepth != 0 ? packing.scaleDepth : weight.columns();
  int64_t denseBytes = weight.columns() * bytesOf(weight.type);
  std::vector<float> values(weight.columns());
  quant::Row row;
  std::string packed;
  deriveWeight(weight, store, rowsAtOnce, [&](std::string_view dense) {
    int64_t rows = std::ssize(dense) / denseBytes;
    packed.resize(rows * weight.rowBytes());
    for (int64_t i = 0; i < rows; ++i) {
      widen(&dense[i * denseBytes], weight.type, values);
      if (!quant::roundRow(values, packing.code, group, row))
        throw BadInput("{}: '{}' cannot be made, since a weight is NaN or infinite",
                       store.origin().string(), weight.name);
      packing.pack(row, group, &packed[i * weight.rowBytes()]);
    }
    take(packed);
  });
}

void repack(const Buffer &weight, const quant::StoredMatrix &matrix, int64_t count,
            int64_t rowsAtOnce, const RowSink &take) {
  const Derivation &from = *weight.derivation;
  int64_t run = from.selection.empty() ? count : from.selection[1];
  std::vector<quant::Row> rows;
  std::string packed;
  for (int64_t first = 0; first < count; first += std::ssize(rows)) {
    rows.resize(std::min({rowsAtOnce, count - first, run - first % run}));
    matrix.read(from.storedRow(first), rows);
    packed.resize(rows.size() * weight.rowBytes());
    for (size_t i = 0; i < rows.size(); ++i)
      weight.packing->pack(rows[i], from.format->group, &packed[i * weight.rowBytes()]);
    take(packed);
  }
}

} // namespace

void packWeight(const Buffer &weight, const WeightStore &store, int64_t rowsAtOnce,
                const RowSink &take) {
  const Derivation &from = weight.derivation.value();
  if (!from.format)
    return roundAndPack(weight, store, rowsAtOnce, take);
  size_t each = from.sourcesPerMatrix();
  auto matrices = static_cast<int64_t>(from.sources.size() / each);
  for (size_t first = 0; first < from.sources.size(); first += each) {
    std::vector<const StoredTensor *> tensors;
    for (const Derivation::Source &source : std::span(from.sources).subspan(first, each))
      tensors.push_back(store.find(source.name));
    quant::StoredMatrix matrix(*from.format, tensors, from.sources[first].name);
    if (weight.packing)
      repack(weight, matrix, weight.rows() / matrices, rowsAtOnce, take);
    else
      take({reinterpret_cast<const char *>(matrix.order().data()),
            matrix.order().size() * sizeof(int32_t)});
    for (const StoredTensor *tensor : tensors)
      if (tensor->isMapped)
        releaseMappedPages(tensor->bytes);
  }
}

} // namespace mpk
