// cuTensorMapEncodeTiled, with the requirements that cuda.h lists.

#include "runtime/vgpu/api/Calls.h"
#include "runtime/vgpu/machine/TensorMap.h"

#include <cstring>

namespace mpk::vgpu {
namespace {

constexpr U64 kMapAlignment = 64;
constexpr U64 kLargestSize = U64(1) << 32;
constexpr U64 kStrideLimit = U64(1) << 40;
constexpr U32 kLargestStep = 8;

template <typename... Args>
void require(bool holds, fmt::format_string<Args...> format, Args &&...args) {
  if (!holds)
    throw Fault(CUDA_ERROR_INVALID_VALUE, "a tensor map's {}",
                fmt::format(format, std::forward<Args>(args)...));
}

void requireSupport(bool holds, const char *what) {
  if (!holds)
    throw Fault(CUDA_ERROR_NOT_SUPPORTED, "the virtual GPU lacks tensor maps with {}", what);
}

U32 elementBytesOf(CUtensorMapDataType type) {
  // The later types are converted or unpacked on the way.
  constexpr std::array<U32, 10> kBytes = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2};
  static_assert(kBytes.size() == CU_TENSOR_MAP_DATA_TYPE_BFLOAT16 + 1);
  requireSupport(U32(type) < kBytes.size(), "that type of element");
  return kBytes[type];
}

void encodeTiled(CUtensorMap *encoded, CUtensorMapDataType type, cuuint32_t rank, void *address,
                 const cuuint64_t *sizes, const cuuint64_t *strides, const cuuint32_t *box,
                 const cuuint32_t *steps, CUtensorMapInterleave interleave,
                 CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                 CUtensorMapFloatOOBfill fill) {
  if (Platform::instance().spec(currentContext()->memory.device).arch < 90)
    throw Fault(CUDA_ERROR_NOT_SUPPORTED, "tensor maps need a device of sm_90 or later");
  require(U64(nonNull(encoded)) % kMapAlignment == 0, "own address must be a multiple of {}",
          kMapAlignment);
  require(rank >= 1 && rank <= kMostTensorAxes, "rank is {}, not from 1 to {}", rank,
          kMostTensorAxes);
  require(U64(address) % kChunkBytes == 0, "tensor is at {}, which is not a multiple of {}",
          address, kChunkBytes);
  require(U32(promotion) <= CU_TENSOR_MAP_L2_PROMOTION_L2_256B, "L2 promotion {} does not exist",
          U32(promotion));
  requireSupport(interleave == CU_TENSOR_MAP_INTERLEAVE_NONE, "interleaving");
  requireSupport(U32(swizzle) <= CU_TENSOR_MAP_SWIZZLE_128B, "that swizzle");
  requireSupport(fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE, "a fill other than zeros");

  TensorMap map{.address = U64(address),
                .strides = {elementBytesOf(type)},
                .rank = U16(rank),
                .swizzleSpan = U16(kChunkBytes << swizzle),
                .sectorsPerFetch = U16(1 << std::min<U32>(promotion, 2))};
  for (U32 axis = 0; axis < rank; ++axis) {
    require(nonNull(sizes)[axis] >= 1 && sizes[axis] <= kLargestSize,
            "size on axis {} is {}, not from 1 to 2^32", axis, sizes[axis]);
    require(nonNull(box)[axis] >= 1 && box[axis] <= kLargestBox,
            "box on axis {} is {}, not from 1 to {}", axis, box[axis], kLargestBox);
    require(nonNull(steps)[axis] >= 1 && steps[axis] <= kLargestStep,
            "element stride on axis {} is {}, not from 1 to {}", axis, steps[axis], kLargestStep);
    map.sizes[axis] = sizes[axis];
    map.box[axis] = U16(box[axis]);
    if (axis == 0)
      continue;
    requireSupport(steps[axis] == 1, "element strides");
    map.strides[axis] = nonNull(strides)[axis - 1];
    require(map.strides[axis] % kChunkBytes == 0 && map.strides[axis] < kStrideLimit,
            "stride on axis {} is {} bytes, not a multiple of {} below 2^40", axis,
            map.strides[axis], kChunkBytes);
  }
  require(map.rowBytes() % kChunkBytes == 0, "box has rows of {} bytes, not a multiple of {}",
          map.rowBytes(), kChunkBytes);
  if (swizzle != CU_TENSOR_MAP_SWIZZLE_NONE) {
    require(map.rowBytes() <= map.swizzleSpan, "box has rows of {} bytes, and its swizzle spans {}",
            map.rowBytes(), map.swizzleSpan);
    requireSupport(map.rowBytes() == map.swizzleSpan, "rows that are shorter than their swizzle");
  }
  map.seal = map.digest();
  std::memcpy(encoded, &map, sizeof map);
}

} // namespace

void addTensorMapCalls(Driver &driver) { driver.tensorMapEncodeTiled = kEntry<encodeTiled>; }

} // namespace mpk::vgpu
