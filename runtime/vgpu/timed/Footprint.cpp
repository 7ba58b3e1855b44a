#include "runtime/vgpu/timed/Footprint.h"

#include <algorithm>

namespace mpk::vgpu {
namespace {

/// Of lanes that are served together. Those with one address share a pass.
U32 worstConflict(const Addresses &addresses, Mask lanes, int unitBits) {
  U32 banks = kLineBytes >> unitBits;
  std::array<U8, kWarpSize> depth = {};
  Row seen;
  U32 *end = seen.data();
  U32 worst = 0;
  for (int lane : SetBits(lanes)) {
    U32 unit = U32(addresses[lane]) >> unitBits;
    if (std::find(seen.data(), end, unit) != end)
      continue;
    *end++ = unit;
    worst = std::max<U32>(worst, ++depth[unit & (banks - 1)]);
  }
  return worst;
}

} // namespace

void Footprint::coalesce(const Addresses &addresses, Mask lanes, U32 width) {
  // For each line, a bit for each byte of each sector.
  std::array<std::array<U32, 4>, kWarpSize> touched;
  U32 piece = ~U32(0) >> (kSectorBytes - width);
  lines.clear();
  bytes = 0;
  size_t index = 0;
  for (int lane : SetBits(lanes)) {
    U64 address = addresses[lane];
    U64 number = address / kLineBytes;
    if (lines.empty() || lines[index].number != number) {
      index = std::ranges::find(lines, number, &Line::number) - lines.begin();
      if (index == lines.size()) {
        lines.push_back({number, 0});
        touched[index] = {};
      }
    }
    U32 sector = address / kSectorBytes % 4;
    U32 bits = piece << address % kSectorBytes;
    bytes += touched[index][sector] & bits ? 0 : width;
    touched[index][sector] |= bits;
    lines[index].sectors |= 1 << sector;
  }
}

void Footprint::add(U64 address, U32 size) {
  bytes += size;
  U64 last = address + size - 1;
  // If the range wraps around, its copy is about to fault.
  if (size == 0 || last < address)
    return;
  size_t first = lines.size();
  for (U64 number = address / kLineBytes; number <= last / kLineBytes; ++number)
    lines.push_back({number, 0xf});
  lines[first].sectors &= 0xf << address / kSectorBytes % 4;
  lines.back().sectors &= 0xf >> (3 - last / kSectorBytes % 4);
}

U32 countWavefronts(const Addresses &addresses, Mask lanes, U32 width) {
  U32 first = addresses.low[std::countr_zero(lanes)];
  U32 differences = 0;
  for (U32 low : addresses.low)
    differences |= low ^ first;
  if (differences == 0)
    return 1;

  // A pass moves one line's worth, so wide accesses are served half or a quarter warp at a time.
  int unitBits = std::countr_zero(std::max(width, 4u));
  U32 together = kLineBytes >> unitBits;
  U32 wavefronts = 0;
  for (U32 start = 0; start < kWarpSize; start += together) {
    Mask group = lanes & (kAllLanes >> (kWarpSize - together) << start);
    U32 banks = 0;
    U32 clashes = 0;
    for (int lane : SetBits(group)) {
      U32 bank = 1u << (U32(addresses[lane]) >> unitBits & (together - 1));
      clashes |= banks & bank;
      banks |= bank;
    }
    wavefronts += clashes ? worstConflict(addresses, group, unitBits) : group != 0;
  }
  return wavefronts;
}

} // namespace mpk::vgpu
