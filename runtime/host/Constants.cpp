#include "runtime/host/Constants.h"

#include "runtime/host/PackedWeights.h"
#include "runtime/support/Error.h"

#include <cmath>
#include <fmt/format.h>

namespace mpk {

namespace {

void checkStored(const Derivation::Source &needed, const WeightStore &weights) {
  std::string wanted = fmt::format("{} [{}]", toString(needed.type), fmt::join(needed.shape, ", "));
  const StoredTensor *tensor = weights.find(needed.name);
  if (!tensor)
    throw BadInput("{}: there is no tensor '{}'; the model needs it as {}",
                   weights.origin().string(), needed.name, wanted);
  if (tensor->type != needed.type || tensor->shape != needed.shape)
    throw BadInput("{}: '{}' is {} [{}], and the model was compiled for {}; compile it with these "
                   "weights",
                   tensor->file.string(), needed.name,
                   tensor->type ? toString(*tensor->type) : tensor->typeName,
                   fmt::join(tensor->shape, ", "), wanted);
}

} // namespace

void checkWeight(const Buffer &buffer, const WeightStore &weights) {
  if (!buffer.derivation)
    return checkStored({buffer.name, buffer.type, buffer.boundShape()}, weights);
  for (const Derivation::Source &source : buffer.derivation->sources)
    checkStored(source, weights);
}

void checkWeights(const Program &program, const WeightStore &weights) {
  for (const Buffer &buffer : program.buffers)
    if (buffer.kind == BufferKind::Weight)
      checkWeight(buffer, weights);
}

DeviceMemory uploadWeight(const Device &device, const Buffer &buffer, const WeightStore &weights) {
  // In pieces, so that the host never holds much of the file.
  constexpr int64_t kPieceBytes = 32 << 20;
  int64_t rowBytes = buffer.rowBytes();
  int64_t pitch = buffer.pitch();
  int64_t rowsPerPiece =
      std::max<int64_t>(kPieceBytes / (buffer.columns() * bytesOf(buffer.type)), 1);
  DeviceMemory memory(device, buffer.bytes());
  std::string padded;
  int64_t first = 0;
  auto upload = [&](std::string_view piece) {
    int64_t rows = std::ssize(piece) / rowBytes;
    if (pitch != rowBytes) {
      padded.resize(rows * pitch);
      for (int64_t row = 0; row < rows; ++row)
        piece.copy(&padded[row * pitch], rowBytes, row * rowBytes);
    }
    memory.write(first * pitch, pitch != rowBytes ? padded.data() : piece.data(), rows * pitch);
    first += rows;
  };
  bool isQuantised = buffer.packing || (buffer.derivation && buffer.derivation->format);
  (isQuantised ? packWeight : deriveWeight)(buffer, weights, rowsPerPiece, upload);
  return memory;
}

DeviceMemory uploadRotaryTable(const Device &device, const Buffer &buffer, int64_t positions) {
  int64_t pairs = buffer.turnedPairs();
  int64_t half = buffer.columns() / 2;
  int64_t pitch = buffer.pitch() / int64_t(sizeof(float));
  std::vector<float> table((buffer.shortPositions + positions) * pitch);
  for (int64_t row = 0; row < buffer.shortPositions + positions; ++row) {
    bool isLater = buffer.shortPositions != 0 && row >= buffer.shortPositions;
    auto position = static_cast<float>(isLater ? row - buffer.shortPositions : row);
    float *entries = &table[row * pitch];
    for (int64_t pair = 0; pair < pairs; ++pair) {
      // Rounded to float32, as in training.
      double angle = position * buffer.frequencies[isLater ? pairs + pair : pair];
      entries[pair] = static_cast<float>(std::cos(angle)) * buffer.amplitude;
      entries[pairs + pair] = static_cast<float>(std::sin(angle)) * buffer.amplitude;
    }
    std::fill_n(entries + 2 * pairs, half - pairs, 1.0F);
  }
  return DeviceMemory::holding(device, table);
}

} // namespace mpk
