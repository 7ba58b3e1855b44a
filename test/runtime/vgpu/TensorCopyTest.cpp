#include "support/Error.h"
#include "test/runtime/vgpu/Cases.h"
#include "test/runtime/vgpu/WarpgroupPtx.h"

#include <fmt/format.h>
#include <numeric>

namespace mpk::test {
namespace {

using namespace warpgroup;

constexpr U32 kRoom = 8192;
const std::string kAcquire = "fence.proxy.tensormap::generic.acquire.sys";
const std::string kPrefetch = "prefetch.tensormap";
const vgpu::DeviceSpec kChecked = {.checking = vgpu::Checking()};

template <typename... Parts>
auto failsWith(Parts... parts) {
  return testing::ThrowsMessage<Failure>(mentions(parts...));
}

/// Element i is i + 1, so none looks like the fill.
CUdeviceptr uploadCounting(const TestGpu &gpu, size_t count) {
  std::vector<U16> elements(count);
  std::iota(elements.begin(), elements.end(), 1);
  return gpu.upload(elements);
}

/// One thread copies a box to `offset` in the tile, and then hands it out.
std::vector<U16> copied(const TestGpu &gpu, const Tensor &tensor, const std::vector<S32> &corner,
                        U32 offset = 0) {
  U32 count = std::reduce(tensor.box.begin(), tensor.box.end(), 1u, std::multiplies());
  std::string body =
      fmt::format("{} [in], 128; {} [in];", kAcquire, kPrefetch) + async::kInit +
      async::expect(2 * count) +
      copyBox(fmt::to_string(fmt::join(corner, ", ")), fmt::format("tile+{}", offset)) +
      async::await() +
      fmt::format("mov.u32 r1, 0; mov.u32 r2, tile; next: add.u32 r3, r2, r1;"
                  "ld.shared.u32 r4, [r3+{}]; mad.wide.u32 d0, r1, 1, out; st.global.u32 [d0], r4;"
                  "add.u32 r1, r1, 4; setp.lt.u32 p1, r1, {}; @p1 bra next;",
                  offset, 2 * count);
  CUdeviceptr out = gpu.allocate(2 * count);
  gpu.check(gpu.launch(gpu.load(kernel(body)), {.block = {1, 1, 1}, .sharedBytes = kRoom}, out,
                       tensor.uploadMap(gpu)));
  return gpu.download<U16>(out, count);
}

TEST(TensorCopy, SwizzlesAsThePtxIsaDrawsIt) {
  // Which chunk lies at each place of each line of 128 bytes, from section 5.5.7.
  const std::vector<std::vector<std::string>> kPatterns = {
      {"01234567"},
      {"01234567", "10325476"},
      {"01234567", "10325476", "23016745", "32107654"},
      {"01234567", "10325476", "23016745", "32107654", "45670123", "54761032", "67452301",
       "76543210"}};
  TestGpu gpu;
  CUdeviceptr address = uploadCounting(gpu, 1024);
  for (U32 mode = 0; mode < kPatterns.size(); ++mode) {
    for (U32 firstLine : {0, 3}) {
      U32 width = 8 << mode;
      std::vector<U16> found = copied(gpu,
                                      {address,
                                       {width, 1024 / width},
                                       {2 * width},
                                       {width, 1024 / width},
                                       CUtensorMapSwizzle(mode)},
                                      {0, 0}, 128 * firstLine);
      std::vector<U16> expected;
      for (U32 index = 0; index < 1024; ++index) {
        const std::string &line = kPatterns[mode][(index / 64 + firstLine) % (1 << mode)];
        expected.push_back(1 + index / 64 * 64 + (line[index / 8 % 8] - '0') * 8 + index % 8);
      }
      EXPECT_EQ(found, expected) << "swizzle " << mode << " from line " << firstLine;
    }
  }
}

TEST(TensorCopy, FillsWhatLiesOutsideWithZeros) {
  const std::vector<U64> kSizes = {21, 3, 2, 3, 2};
  const std::vector<U32> kBox = {32, 4, 2, 2, 3};
  const std::vector<U64> kStrides = {48, 160, 320, 960};
  for (const vgpu::DeviceSpec &spec : {{}, kChecked, vgpu::DeviceSpec{.timing = vgpu::Timing()}}) {
    TestGpu gpu(spec);
    for (size_t rank = 1; rank <= kSizes.size(); ++rank) {
      // The allocation ends with the tensor's last element.
      U64 count = kSizes[0];
      for (size_t axis = 1; axis < rank; ++axis)
        count += (kSizes[axis] - 1) * kStrides[axis - 1] / 2;
      Tensor tensor{uploadCounting(gpu, count),
                    {kSizes.begin(), kSizes.begin() + rank},
                    kStrides,
                    {kBox.begin(), kBox.begin() + rank},
                    CU_TENSOR_MAP_SWIZZLE_NONE};
      for (std::vector<S32> corner : {std::vector{0, 0, 0, 0, 0},
                                      {-8, -2, -1, 1, -1},
                                      {16, 2, 1, 2, 1},
                                      {24, 0, 0, 0, 0},
                                      {0, INT32_MAX, 0, 0, 0},
                                      {INT32_MIN, 0, 0, 0, 0}}) {
        corner.resize(rank);
        std::vector<U16> found = copied(gpu, tensor, corner);
        std::vector<U16> expected(found.size());
        for (size_t index = 0; index < expected.size(); ++index) {
          U64 element = 1;
          bool isInside = true;
          for (size_t axis = 0, rest = index; axis < rank; rest /= kBox[axis++]) {
            U64 at = corner[axis] + rest % kBox[axis];
            isInside &= at < kSizes[axis];
            element += at * (axis ? kStrides[axis - 1] / 2 : 1);
          }
          expected[index] = isInside ? element : 0;
        }
        EXPECT_EQ(found, expected) << testing::PrintToString(corner);
      }
    }
  }
}

/// One thread runs `body`, with `in` at the map of a tensor in `out`.
auto running(const std::string &body, const Tensor &tensor = {},
             const vgpu::DeviceSpec &spec = {}) {
  return [=] {
    TestGpu gpu(spec);
    Tensor placed = tensor;
    placed.address = uploadCounting(gpu, 512);
    gpu.check(gpu.launch(gpu.load(kernel(async::kInit + async::expect(1024) + body)),
                         {.block = {1, 1, 1}, .sharedBytes = kRoom}, placed.address,
                         placed.uploadMap(gpu)));
    gpu.check(gpu.finish());
  };
}

TEST(TensorCopy, RefusesMisuse) {
  for (const vgpu::DeviceSpec &spec : {{}, vgpu::DeviceSpec{.timing = vgpu::Timing()}}) {
    auto copying = [&](const std::string &body, const Tensor &tensor = {}) {
      return running(body + async::await(), tensor, spec);
    };
    std::string whole = copyBox("0, 0");
    EXPECT_NO_THROW(copying(whole)());
    EXPECT_THAT(copying(copyBox("0")), failsWith("1 coordinates", "rank 2"));
    EXPECT_THAT(copying(copyBox("4, 0")), failsWith("element 4", "16 bytes"));
    EXPECT_THAT(copying(copyBox("0, 0", "tile+64")), failsWith("MISALIGNED", "128"));
    EXPECT_THAT(copying(copyBox("0, 0", "tile+7296")), failsWith("ILLEGAL_ADDRESS", "shared"));
    EXPECT_THAT(copying(copyBox("0, 1"), {.sizes = {64, 9}}),
                failsWith("ILLEGAL_ADDRESS", "read of 128 bytes at global"));
    EXPECT_THAT(copying(whole, {.strides = {U64(1) << 39}}), failsWith("ILLEGAL_ADDRESS"));
    EXPECT_THAT(copying(copyBox("0, 0, 0, 0, 0"), {.sizes = {64, 1, 1, 1, 1},
                                                   .strides = {128, 128, 128, 128},
                                                   .box = {64, 256, 256, 256, 256}}),
                failsWith("larger than the block's shared memory"));
    EXPECT_THAT(copying(whole, {.box = {64, 16}}), failsWith("1024 bytes more than it expects"));
    EXPECT_THAT(copying("mov.u64 in, out;" + whole), failsWith("not a tensor map"));
    EXPECT_THAT(copying("st.global.u8 [in+9], 1;" + whole), failsWith("not a tensor map"));
    EXPECT_THAT(copying("add.u64 in, in, 16;" + whole), failsWith("MISALIGNED"));
    EXPECT_THAT(copying("cvta.shared.u64 in, tile;" + whole), failsWith("must lie in global"));
  }
  EXPECT_THAT(running(copyBox("0, 0")), failsWith("ended without waiting"));
  EXPECT_THAT(running(kAcquire + " [out], 128;"), failsWith("not a tensor map"));
  EXPECT_THAT(running(kAcquire + " [in], 64;"), failsWith("INVALID_PTX", "must be 128"));
  EXPECT_THAT(running(copyOpcode(2) + " [tile], [in, {0}], [full];"),
              failsWith("INVALID_PTX", "2 coordinates, not 1"));
  EXPECT_THAT(running("ld.global.u32 r1, [in, {0}];"), failsWith("INVALID_PTX", "0 coordinates"));
}

TEST(TensorCopy, TheCheckerSeesOnlyThePiecesWithinTheTensor) {
  // Each row has 80 bytes of the tensor, and 48 of padding.
  auto checking = [](const std::string &body) {
    return running(body, {.sizes = {40, 8}}, kChecked);
  };
  auto write = [](int offset) { return fmt::format("st.global.u32 [out+{}], 0;", offset); };
  std::string copy = copyBox("0, -1");
  std::string landed = async::await();
  EXPECT_NO_THROW(checking(write(80) + copy + write(7 * 128) + write(208) + landed + write(0))());
  EXPECT_THAT(checking(copy + write(6 * 128 + 76) + landed),
              failsWith("race", "asynchronous read"));
  EXPECT_THAT(checking(write(128) + copy + landed), failsWith("no fence.proxy.async"));
  EXPECT_NO_THROW(checking(write(128) + "fence.proxy.async.global;" + copy + landed)());
  EXPECT_THAT(checking(copy + "ld.shared.u32 r1, [tile];" + landed),
              failsWith("race", "asynchronous write"));
}

TEST(TensorMap, TheDriverRefusesWhatCudaForbidsOrItLacks) {
  TestGpu gpu;
  std::array<CUtensorMap, 2> maps = {};
  auto outcome = [&](const Tensor &tensor) {
    return gpu.describe(tensor.encode(gpu, maps.data()));
  };
  EXPECT_EQ(outcome({}), "success");
  for (const auto &[tensor, reason] : std::vector<std::pair<Tensor, const char *>>{
           {{.address = 8}, "not a multiple of 16"},
           {{.sizes = {}}, "rank is 0"},
           {{.sizes = {1, 1, 1, 1, 1, 1}}, "rank is 6"},
           {{.sizes = {64, 0}}, "size on axis 1 is 0"},
           {{.sizes = {(U64(1) << 32) + 1, 8}}, "size on axis 0"},
           {{.strides = {136}}, "136 bytes"},
           {{.strides = {U64(1) << 40}}, "below 2^40"},
           {{.box = {64, 0}}, "box on axis 1 is 0"},
           {{.box = {64, 257}}, "box on axis 1 is 257"},
           {{.box = {4, 8}}, "rows of 8 bytes"},
           {{.box = {72, 8}}, "swizzle spans 128"},
           {{.steps = {0, 1}}, "element stride on axis 0"},
           {{.steps = {1, 9}}, "element stride on axis 1"}})
    EXPECT_THAT(outcome(tensor), mentions("INVALID_VALUE", reason));
  for (const Tensor &tensor :
       std::vector<Tensor>{{.box = {32, 8}},
                           {.swizzle = CUtensorMapSwizzle(CU_TENSOR_MAP_SWIZZLE_128B + 1)},
                           {.steps = {1, 2}},
                           {.type = CU_TENSOR_MAP_DATA_TYPE_TFLOAT32},
                           {.interleave = CU_TENSOR_MAP_INTERLEAVE_16B},
                           {.fill = CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA}})
    EXPECT_THAT(outcome(tensor), mentions("NOT_SUPPORTED", "the virtual GPU lacks"));
  EXPECT_EQ(Tensor().encode(gpu, nullptr), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(Tensor().encode(gpu, reinterpret_cast<CUtensorMap *>(&maps[0].opaque[2])),
            CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(Tensor().encode(TestGpu({.arch = 89}), maps.data()), CUDA_ERROR_NOT_SUPPORTED);
}

} // namespace

std::vector<std::string> tensorCopyOpcodes() { return {copyOpcode(2), kAcquire, kPrefetch}; }

} // namespace mpk::test
