#include "runtime/quant/Packing.h"

#include "runtime/quant/StoredMatrix.h"
#include "runtime/support/Error.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

namespace mpk::quant {
namespace {

using device::PackedLayout;

/// The columns of a part that one lane holds.
constexpr int64_t kLaneColumns = PackedLayout::kPartDepth / 4;

/// Even columns go to the lower half of a word and odd ones to the upper, as Codes.cuh takes them.
template <int Bits>
uint32_t interleave(const uint8_t *codes) {
  uint32_t word = 0;
  for (int i = 0; i < 32 / Bits; ++i)
    word |= uint32_t(codes[i]) << (i / 2 * Bits + i % 2 * 16);
  return word;
}

template <int Bits>
void packStep(const uint8_t *codes, uint32_t flipped, char *destination) {
  constexpr int kWordsPerPart = Bits / 4;
  uint32_t words[4][4];
  for (int64_t lane = 0; lane < 4; ++lane)
    for (int64_t word = 0; word < 4; ++word)
      words[lane][word] =
          flipped ^ interleave<Bits>(codes + word / kWordsPerPart * PackedLayout::kPartDepth +
                                     lane * kLaneColumns + word % kWordsPerPart * 4);
  std::memcpy(destination, words, sizeof words);
}

} // namespace

Packing Packing::of(const StoredFormat &format) {
  Packing packing{format.code, 0, format.hasZeros};
  int64_t step = packing.layout().stepDepth();
  if (format.group < format.depth)
    packing.scaleDepth = std::gcd(format.group, step);
  else if (format.hasZeros)
    packing.scaleDepth = step;
  return packing;
}

Packing Packing::ofRounded(Code code) {
  constexpr int64_t kInt4Group = 128;
  return code == Code::Int4 ? Packing{code, kInt4Group, true} : Packing{code, 0, false};
}

void Packing::check() const {
  if (scaleDepth < 0 || scaleDepth % kGroupUnit != 0 ||
      (scaleDepth != 0 && layout().stepDepth() % scaleDepth != 0))
    throw BadInput("a scale is for {} columns; expected 0, or a multiple of {} that divides {}",
                   scaleDepth, kGroupUnit, layout().stepDepth());
  if (hasZeros && (scaleDepth == 0 || code == Code::Fp8))
    throw BadInput("only integers in groups can have zero points");
}

PackedLayout Packing::layout() const { return {uint32_t(bitsOf(code)), uint32_t(scaleDepth)}; }

void Packing::pack(const Row &row, int64_t group, char *destination) const {
  PackedLayout places = layout();
  int64_t depth = std::ssize(row.codes);
  int64_t stepDepth = places.stepDepth();
  std::fill_n(destination, rowBytes(depth), 0);
  auto putScale = [&](int64_t column, int64_t offset) {
    int64_t index = std::min(column, depth - 1) / group;
    auto word = std::bit_cast<uint32_t>(row.scales[index]);
    // A scale of 16 bits has room for its zero point. One of 32 is rounded to make it.
    if (uint32_t room = 1U << places.bits; hasZeros)
      word = (word + room / 2) / room * room | row.zeros[index];
    std::memcpy(destination + offset, &word, sizeof word);
  };
  for (int64_t step = 0; step * stepDepth < depth; ++step) {
    uint8_t codes[2 * PackedLayout::kStepBytes] = {};
    std::copy_n(&row.codes[step * stepDepth], std::min(stepDepth, depth - step * stepDepth), codes);
    if (code == Code::Int4)
      packStep<4>(codes, 0, destination + places.codesOf(step));
    else
      packStep<8>(codes, code == Code::Int8 ? 0x80808080 : 0, destination + places.codesOf(step));
    for (int64_t scale = 0; scale < places.scalesPerStep(); ++scale)
      putScale(step * stepDepth + scale * scaleDepth, places.scalesOf(step) + 4 * scale);
  }
  if (scaleDepth == 0)
    putScale(0, places.streamBytes(depth));
}

std::string toText(const Packing &packing) {
  return fmt::format(R"({{"code": "{}", "scale_depth": {}, "zeros": {}}})", toString(packing.code),
                     packing.scaleDepth, packing.hasZeros);
}

Packing readPacking(const JsonValue &json) {
  std::optional<Code> code = parseCode(json.at("code").string());
  if (!code)
    json.at("code").refuse("expected int4, int8 or fp8");
  Packing packing{*code, json.at("scale_depth").integer(), json.at("zeros").boolean()};
  packing.check();
  return packing;
}

} // namespace mpk::quant
