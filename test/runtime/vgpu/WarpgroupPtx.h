#ifndef MPK_TEST_RUNTIME_VGPU_WARPGROUPPTX_H
#define MPK_TEST_RUNTIME_VGPU_WARPGROUPPTX_H

#include "test/runtime/vgpu/AsyncPtx.h"
#include "test/runtime/vgpu/TestGpu.h"

#include <bit>

/// Pieces of PTX for `wgmma` and tensor copies, and the maps that those need.
namespace mpk::test::warpgroup {

inline const std::string kFence = "wgmma.fence.sync.aligned;";
inline const std::string kCommit = "wgmma.commit_group.sync.aligned;";

inline std::string wait(int spared = 0) {
  return fmt::format("wgmma.wait_group.sync.aligned {};", spared);
}

/// kernelWith() for sm_90a. It adds the registers s0 to s127, the mbarriers of AsyncPtx.h, dynamic
/// shared memory at `tile`, and in `matrix` a descriptor of that with the 128-byte swizzle.
inline std::string kernel(const std::string &body, const std::string &target = "sm_90a") {
  std::string ptx = kernelWith(
      ".reg .b32 s<128>; .reg .b64 matrix; mov.u64 matrix, tile; shr.u64 matrix, matrix, 4;"
      "or.b64 matrix, matrix, 0x4000004000010000;" +
          body,
      std::string(async::kShared) + ".extern .shared .align 1024 .b8 tile[];");
  return ptx.replace(ptx.find("sm_90"), 5, target);
}

inline std::string productOpcode(int columns, const char *type = "bf16") {
  return fmt::format("wgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1}", columns, type);
}

/// Its accumulators start at s`first`.
inline std::string product(int columns = 8,
                           const std::string &operands = "matrix, matrix, 1, 1, 1, 0, 0",
                           int first = 0, const char *type = "bf16") {
  std::string sums;
  for (int index = 0; index < columns / 2; ++index)
    sums += fmt::format("{}s{}", index ? ", " : "", first + index);
  return fmt::format("{} {{{}}}, {};", productOpcode(columns, type), sums, operands);
}

inline std::string copyOpcode(size_t rank) {
  return fmt::format("cp.async.bulk.tensor.{}d.shared::cluster.global.mbarrier::complete_tx::bytes",
                     rank);
}

/// Through the map at `in`.
inline std::string copyBox(const std::string &corner, const std::string &to = "tile") {
  return fmt::format("{} [{}], [in, {{{}}}], [full];",
                     copyOpcode(1 + std::ranges::count(corner, ',')), to, corner);
}

/// The arguments of cuTensorMapEncodeTiled.
struct Tensor {
  CUdeviceptr address = 0;
  std::vector<U64> sizes = {64, 8};
  std::vector<U64> strides = {128};
  std::vector<U32> box = {64, 8};
  CUtensorMapSwizzle swizzle = CU_TENSOR_MAP_SWIZZLE_128B;
  std::vector<U32> steps = {1, 1, 1, 1, 1, 1};
  CUtensorMapDataType type = CU_TENSOR_MAP_DATA_TYPE_UINT16;
  CUtensorMapInterleave interleave = CU_TENSOR_MAP_INTERLEAVE_NONE;
  CUtensorMapL2promotion promotion = CU_TENSOR_MAP_L2_PROMOTION_NONE;
  CUtensorMapFloatOOBfill fill = CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE;

  CUresult encode(const TestGpu &gpu, CUtensorMap *map) const {
    return gpu.driver.tensorMapEncodeTiled(map, type, sizes.size(), std::bit_cast<void *>(address),
                                           sizes.data(), strides.data(), box.data(), steps.data(),
                                           interleave, swizzle, promotion, fill);
  }

  CUdeviceptr uploadMap(const TestGpu &gpu) const {
    std::vector<CUtensorMap> map(1);
    gpu.check(encode(gpu, map.data()));
    return gpu.upload(map);
  }
};

} // namespace mpk::test::warpgroup

#endif
