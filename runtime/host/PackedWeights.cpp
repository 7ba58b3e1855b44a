#include "runtime/host/PackedWeights.h"

#include "runtime/formats/Scalar.h"
#include "runtime/quant/StoredMatrix.h"
#include "support/Error.h"
#include "support/Files.h"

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

void widen(std::string_view row, ElementType type, std::vector<float> &values) {
  if (!isHalf(type)) {
    std::memcpy(values.data(), row.data(), values.size() * sizeof(float));
    return;
  }
  const std::vector<float> &table = valuesOfHalves(type);
  for (size_t i = 0; i < values.size(); ++i) {
    uint16_t bits = 0;
    std::memcpy(&bits, &row[2 * i], sizeof bits);
    values[i] = table[bits];
  }
}

/// Packs the rows that a GPU keeps, as those of the whole weight come by in order.
class RowPacker {
public:
  RowPacker(const Buffer &weight, const ShareCut &cut, const RowSink &take)
      : weight(weight), cut(cut), take(take) {}

  bool keepsAny(int64_t count) const {
    for (int64_t row = next; row < next + count; ++row)
      if (cut.keeps(row))
        return true;
    return false;
  }
  void skip(int64_t count) { next += count; }

  /// `group` columns of the row share a scale.
  void add(const quant::Row &row, int64_t group) {
    if (!cut.keeps(next++))
      return;
    const quant::Codec &codec = quant::codecOf(weight.packing->code);
    packed.resize(packed.size() + weight.rowBytes());
    char *destination = &packed[packed.size() - weight.rowBytes()];
    if (!weight.hasShareOfColumns())
      return codec.pack(*weight.packing, row, group, destination);
    int64_t unit = weight.packing->scaleDepth != 0 ? weight.packing->scaleDepth : weight.columns();
    cutColumns(row, group, unit);
    codec.pack(*weight.packing, part, unit, destination);
  }

  void flush() {
    take(packed);
    packed.clear();
  }

private:
  /// A zero point's own code stands for zero.
  void cutColumns(const quant::Row &row, int64_t group, int64_t unit) {
    part.codes.assign(row.codes.begin() + cut.columns.begin, row.codes.begin() + cut.columns.end);
    part.scales.clear();
    part.zeros.clear();
    for (int64_t first = 0; first < weight.columns(); first += unit) {
      int64_t index = std::min(cut.columns.begin + first, std::ssize(row.codes) - 1) / group;
      part.scales.push_back(row.scales[index]);
      part.zeros.push_back(row.zeros[index]);
      if (int64_t end = std::min(first + unit, weight.columns()); std::ssize(part.codes) < end)
        part.codes.resize(end, row.zeros[index]);
    }
  }

  const Buffer &weight;
  const ShareCut &cut;
  const RowSink &take;
  int64_t next = 0;
  quant::Row part;
  std::string packed;
};

void roundAndPack(const Buffer &whole, const WeightStore &store, int64_t rowsAtOnce,
                  RowPacker &packer) {
  const quant::Packing &packing = *whole.packing;
  if (packing != quant::Packing::ofRounded(packing.code) || !isTunedType(whole.type))
    throw BadInput("'{}' cannot be rounded to its packing", whole.name);
  int64_t group = packing.scaleDepth != 0 ? packing.scaleDepth : whole.columns();
  std::vector<float> values(whole.columns());
  quant::Row row;
  deriveWeight(whole, store, rowsAtOnce, [&](std::string_view dense) {
    for (; !dense.empty(); dense.remove_prefix(whole.columns() * bytesOf(whole.type))) {
      if (!packer.keepsAny(1)) {
        packer.skip(1);
        continue;
      }
      widen(dense, whole.type, values);
      if (!quant::codecOf(packing.code).round(values, group, row))
        throw BadInput("{}: '{}' cannot be made, since a weight is NaN or infinite",
                       store.origin().string(), whole.name);
      packer.add(row, group);
    }
    packer.flush();
  });
}

void repack(const Derivation &from, const quant::StoredMatrix &matrix, int64_t count,
            int64_t rowsAtOnce, RowPacker &packer) {
  int64_t run = from.selection.empty() ? count : from.selection[1];
  std::vector<quant::Row> rows;
  for (int64_t first = 0; first < count; first += std::ssize(rows)) {
    rows.resize(std::min({rowsAtOnce, count - first, run - first % run}));
    if (!packer.keepsAny(std::ssize(rows))) {
      packer.skip(std::ssize(rows));
      continue;
    }
    matrix.read(from.storedRow(first), rows);
    for (const quant::Row &row : rows)
      packer.add(row, from.format->group);
    packer.flush();
  }
}

} // namespace

void packWeight(const Buffer &weight, const ShareCut &cut, const WeightStore &store,
                int64_t rowsAtOnce, const RowSink &take) {
  Buffer whole = weight.whole();
  const Derivation &from = whole.derivation.value();
  RowPacker packer(weight, cut, take);
  if (!from.format)
    return roundAndPack(whole, store, rowsAtOnce, packer);
  size_t each = from.sourcesPerMatrix();
  auto matrices = static_cast<int64_t>(from.sources.size() / each);
  for (size_t first = 0; first < from.sources.size(); first += each) {
    std::vector<const StoredTensor *> tensors;
    for (const Derivation::Source &source : std::span(from.sources).subspan(first, each))
      tensors.push_back(store.bind(source.name));
    quant::StoredMatrix matrix(*from.format, tensors, from.sources[first].name);
    if (weight.packing)
      repack(from, matrix, whole.rows() / matrices, rowsAtOnce, packer);
    else
      take({reinterpret_cast<const char *>(matrix.order().data()),
            matrix.order().size() * sizeof(int32_t)});
    for (const StoredTensor *tensor : tensors)
      if (tensor->isMapped)
        releaseMappedPages(tensor->bytes);
  }
}

} // namespace mpk
