#ifndef MPK_RUNTIME_VGPU_INTEGERS_H
#define MPK_RUNTIME_VGPU_INTEGERS_H

#include <array>
#include <cstdint>

namespace mpk::vgpu {

using U8 = uint8_t;
using U16 = uint16_t;
using U32 = uint32_t;
using U64 = uint64_t;
using S8 = int8_t;
using S16 = int16_t;
using S32 = int32_t;
using S64 = int64_t;

using Dim3 = std::array<U32, 3>;

constexpr U64 volume(const Dim3 &size) { return U64(size[0]) * size[1] * size[2]; }

/// The coordinates of the point that comes `index` places into a box, x running fastest.
constexpr Dim3 coordinates(U64 index, const Dim3 &size) {
  return {U32(index % size[0]), U32(index / size[0] % size[1]), U32(index / size[0] / size[1])};
}

constexpr U64 roundUp(U64 value, U64 multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

} // namespace mpk::vgpu

#endif
