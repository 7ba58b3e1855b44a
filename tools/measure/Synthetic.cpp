#include "tools/measure/Synthetic.h"

#include "runtime/quant/Codec.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <random>

namespace mpk {
namespace {

constexpr int64_t kPeriodBytes = 1 << 20;
/// Large weights share a few patterns, because the virtual GPU holds each pattern once.
constexpr uint64_t kPatternsPerScale = 3;
/// Wide enough that attention favours a few positions, and so shows in the logits.
constexpr float kCacheBound = 4;

uint64_t seedOf(std::string_view name) {
  uint64_t seed = 0;
  for (unsigned char letter : name)
    seed = seed * 131 + letter;
  return seed;
}

/// Rounds toward zero, and flushes what float16 would make subnormal.
uint32_t encode(float value, ElementType type) {
  auto bits = std::bit_cast<uint32_t>(value);
  if (type == ElementType::BF16)
    return bits >> 16;
  if (type != ElementType::F16)
    return bits;
  constexpr uint32_t kSign = 1U << 31;
  constexpr uint32_t kExponentOffset = (127 - 15) << 23;
  return std::abs(value) < 0x1p-14F
             ? 0
             : (bits & kSign) >> 16 | ((bits & ~kSign) - kExponentOffset) >> 13;
}

std::vector<std::byte> uniformValues(ElementType type, int64_t bytes, float middle, float bound,
                                     uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<std::byte> values(std::min(bytes, kPeriodBytes));
  // Integers may be indices, and zero is always one.
  for (size_t at = 0; isTunedType(type) && at < values.size(); at += bytesOf(type)) {
    float unit = static_cast<float>(static_cast<int32_t>(random())) * 0x1p-31F;
    uint32_t bits = encode(middle + bound * unit, type);
    std::memcpy(&values[at], &bits, bytesOf(type));
  }
  return values;
}

/// Every word does anywhere, so it does not matter where rows start.
std::vector<std::byte> packedValues(quant::Code code, int64_t bytes, float bound, uint64_t seed) {
  const quant::Codec &codec = quant::codecOf(code);
  std::mt19937_64 random(seed);
  std::vector<std::byte> values(std::min(bytes, kPeriodBytes));
  for (size_t at = 0; at < values.size(); at += sizeof(uint32_t)) {
    uint32_t word = codec.randomWord(static_cast<uint32_t>(random()), bound);
    std::memcpy(&values[at], &word, sizeof word);
  }
  return values;
}

/// The device doubles what it has, so little crosses the bus.
void repeat(const Device &device, uint64_t address, int64_t bytes,
            const std::vector<std::byte> &period) {
  if (bytes == 0)
    return;
  device.write(address, period.data(), period.size());
  for (int64_t done = std::ssize(period); done < bytes; done *= 2)
    device.call("copying on the GPU", &Driver::memcpyDtoDAsync, address + done, address,
                std::min(done, bytes - done), device.stream());
  device.synchronise();
}

} // namespace

DeviceMemory makeRandomWeight(const Device &device, const Buffer &weight) {
  int64_t bytes = weight.bytes();
  bool isLarge = bytes > kPeriodBytes;
  bool isMatrix = weight.shape.size() == 2;
  float depth = std::bit_ceil(static_cast<uint64_t>(weight.columns()));
  float bound = isMatrix ? std::sqrt(3 / depth) : 0.5F;
  uint64_t seed = isLarge ? seedOf(weight.name) % kPatternsPerScale : seedOf(weight.name);
  std::vector<std::byte> period =
      weight.packing ? packedValues(weight.packing->code, bytes, bound, seed)
                     : uniformValues(weight.type, bytes, isMatrix ? 0 : 1, bound, seed);
  DeviceMemory memory(device, bytes);
  if (isLarge && device.gpu().isVirtual())
    vgpu::fillWithPattern(device.gpu().handle, memory.address(), bytes, period);
  else
    repeat(device, memory.address(), bytes, period);
  return memory;
}

void fillCachesAtRandom(const Instance &instance) {
  for (size_t index = 0; index < instance.placements().size(); ++index) {
    const Buffer &cache = instance.program().buffers[index];
    const Placement &place = instance.placements()[index];
    if (cache.kind == BufferKind::Cache)
      repeat(instance.device(), place.address, place.bytes,
             uniformValues(cache.type, place.bytes, 0, kCacheBound, seedOf(cache.name)));
  }
}

} // namespace mpk
