#include "runtime/host/Constants.h"

#include "runtime/host/PackedWeights.h"
#include "runtime/quant/StoredMatrix.h"
#include "support/Error.h"

#include <fmt/format.h>

namespace mpk {

namespace {

void checkStored(const Derivation::Source &needed, const WeightStore &weights) {
  weights.require(needed.name, needed.type, needed.shape);
}

/// A config does not tell the type and the rank of scales, and those are repacked anyway. It may
/// also be wrong about the order of columns.
void checkQuantised(const quant::StoredFormat &format, std::span<const Derivation::Source> sources,
                    const WeightStore &weights) {
  for (size_t index = 0; index < sources.size(); ++index)
    if (const StoredTensor *tensor = weights.bind(sources[index].name);
        !tensor || !tensor->type || format.faultOf(index, {*tensor->type, tensor->shape}))
      checkStored(sources[index], weights);
  std::string order = sources[0].name.substr(0, sources[0].name.rfind('.')) + ".g_idx";
  if (const StoredTensor *groups = weights.bind(order);
      groups && !format.isReordered && !quant::hasContiguousGroups(*groups, format))
    throw BadInput("{}: '{}' reorders the columns (desc_act), and the model was compiled for "
                   "weights that do not; compile it with these weights",
                   groups->file.string(), order);
}

/// As deriveWeight(), for the rows and columns that are kept.
void deriveShare(const Buffer &weight, const ShareCut &cut, const WeightStore &store,
                 int64_t rowsAtOnce, const RowSink &take) {
  Buffer whole = weight.whole();
  Range bytes = whole.bytesOfColumns(cut.columns);
  std::string kept;
  int64_t next = 0;
  deriveWeight(whole, store, rowsAtOnce, [&](std::string_view piece) {
    kept.clear();
    for (; !piece.empty(); piece.remove_prefix(whole.rowBytes()))
      if (cut.keeps(next++))
        kept.append(piece.substr(bytes.begin, bytes.size()))
            .append(weight.rowBytes() - bytes.size(), '\0');
    take(kept);
  });
}

} // namespace

void checkWeight(const Buffer &buffer, const WeightStore &weights) {
  if (!buffer.derivation)
    return checkStored({buffer.name, buffer.type, buffer.whole().boundShape()}, weights);
  const Derivation &from = *buffer.derivation;
  for (size_t first = 0; first < from.sources.size(); first += from.sourcesPerMatrix())
    if (from.format)
      checkQuantised(*from.format, std::span(from.sources).subspan(first, from.sourcesPerMatrix()),
                     weights);
    else
      checkStored(from.sources[first], weights);
}

void checkWeights(const Program &program, const WeightStore &weights) {
  for (const Buffer &buffer : program.buffers)
    if (buffer.kind == BufferKind::Weight)
      checkWeight(buffer, weights);
}

DeviceMemory uploadWeight(const Device &device, const Buffer &buffer, const WeightStore &weights,
                          int64_t gpu) {
  // In pieces, so that the host never holds much of the file.
  constexpr int64_t kPieceBytes = 32 << 20;
  int64_t rowBytes = buffer.rowBytes();
  int64_t pitch = buffer.pitch();
  int64_t rowsPerPiece =
      std::max<int64_t>(kPieceBytes / (buffer.whole().columns() * bytesOf(buffer.type)), 1);
  ShareCut cut(buffer, gpu);
  DeviceMemory memory(device, buffer.bytes());
  if (cut.leavesRowsEmpty())
    device.call("clearing GPU memory", &Driver::memsetD8Async, memory.address(), 0, buffer.bytes(),
                device.stream());
  std::string padded;
  int64_t done = 0;
  auto upload = [&](std::string_view piece) {
    while (!piece.empty()) {
      Range run = cut.runFrom(done);
      int64_t rows = std::min(run.size(), std::ssize(piece) / rowBytes);
      if (pitch != rowBytes) {
        padded.resize(rows * pitch);
        for (int64_t row = 0; row < rows; ++row)
          piece.copy(&padded[row * pitch], rowBytes, row * rowBytes);
      }
      memory.write(run.begin * pitch, pitch != rowBytes ? padded.data() : piece.data(),
                   rows * pitch);
      piece.remove_prefix(rows * rowBytes);
      done += rows;
    }
  };
  if (isQuantised(buffer))
    packWeight(buffer, cut, weights, rowsPerPiece, upload);
  else if (buffer.share)
    deriveShare(buffer, cut, weights, rowsPerPiece, upload);
  else
    deriveWeight(buffer, weights, rowsPerPiece, upload);
  return memory;
}

DeviceMemory uploadRotaryTable(const Device &device, const Buffer &buffer, int64_t positions) {
  return DeviceMemory::holding(
      device,
      buffer.rotary.entries(positions, buffer.columns(), buffer.pitch() / int64_t(sizeof(float))));
}

} // namespace mpk
