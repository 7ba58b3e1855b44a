// NVIDIA's own code for `wgmma` and tensor copies must give the right results in every mode, and
// must fail once any of its waits or fences is taken out.

#include "support/Error.h"
#include "test/runtime/vgpu/TestGpu.h"
#include "test/runtime/vgpu/libraries/LibraryCompiler.h"

#include <bit>
#include <cstring>
#include <fmt/core.h>
#include <random>

namespace mpk::test {
namespace {

const vgpu::DeviceSpec kChecked = {.checking = vgpu::Checking()};

void inEachMode(const std::function<void(const TestGpu &)> &action) {
  action(TestGpu());
  action(TestGpu(kChecked));
  action(TestGpu({.checking = vgpu::Checking{1}}));
  action(TestGpu({.timing = vgpu::Timing()}));
}

/// Whole numbers, whose sums are exact in whatever order they are taken.
std::vector<float> wholeNumbers(size_t count) {
  std::mt19937 random(count);
  std::vector<float> values(count);
  for (float &value : values)
    value = float(int(random() % 255) - 127);
  return values;
}

std::string replaced(std::string ptx, std::string_view old, std::string_view with = "") {
  EXPECT_NE(ptx.find(old), ptx.npos) << old;
  for (size_t at; (at = ptx.find(old)) != ptx.npos;)
    ptx.replace(at, old.size(), with);
  return ptx;
}

CUmodule loadModule(const TestGpu &gpu, const std::string &ptx) {
  CUmodule module = nullptr;
  gpu.check(gpu.driver.moduleLoadDataEx(&module, ptx.c_str(), 0, nullptr, nullptr));
  return module;
}

CUfunction functionOf(const TestGpu &gpu, CUmodule module, const std::string &name) {
  CUfunction function = nullptr;
  gpu.check(gpu.driver.moduleGetFunction(&function, module, name.c_str()));
  return function;
}

template <typename... Parts>
auto failsWith(Parts... parts) {
  return testing::ThrowsMessage<Failure>(mentions(parts...));
}

/// No size is a multiple of the tile, so boxes cross every edge.
class CutlassGemm {
public:
  static constexpr U32 kTile = 128, kDepth = 64;
  static constexpr U32 kM = 150, kN = 184, kK = 296;

  std::vector<float> expected() const {
    std::vector<float> sums(kM * kN);
    for (U32 row = 0; row < kM; ++row)
      for (U32 k = 0; k < kK; ++k)
        for (U32 column = 0; column < kN; ++column)
          sums[row * kN + column] += a[row * kK + k] * b[k * kN + column];
    return sums;
  }

  std::vector<float> run(const TestGpu &gpu, const std::string &ptx) const {
    constexpr U32 kThreads = 384;
    const Driver &driver = gpu.driver;
    CUmodule module = loadModule(gpu, ptx);
    std::array<CUtensorMap, 8> params = {};
    std::array<CUdeviceptr, 5> pointers = {gpu.allocate(sizeof params), gpu.allocate(12),
                                           upload(gpu, a), upload(gpu, b),
                                           gpu.allocate(kM * kN * sizeof(float))};
    auto &[made, facts, left, right, product] = pointers;
    std::array<U32, 3> sizes = {kM, kN, kK};
    std::array<void *, 8> arguments = {&made,    &facts,       &left,     &right,
                                       &product, sizes.data(), &sizes[1], &sizes[2]};
    gpu.check(driver.launchKernel(functionOf(gpu, module, "prepare"), 1, 1, 1, 1, 1, 1, 0,
                                  gpu.stream, arguments.data(), nullptr));
    gpu.check(driver.memcpyDtoHAsync(params.data(), made, sizeof params, gpu.stream));
    std::vector<U32> found = gpu.download(facts, 3);

    auto encode = [&](U32 offset, CUdeviceptr matrix, U64 rows, U64 columns, U32 boxRows) {
      CUtensorMap map;
      gpu.check(driver.tensorMapEncodeTiled(
          &map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 3, reinterpret_cast<void *>(matrix),
          std::array<U64, 3>{columns, rows, 1}.data(), std::array<U64, 2>{2 * columns, 0}.data(),
          std::array<U32, 3>{64, boxRows, 1}.data(), std::array<U32, 3>{1, 1, 1}.data(),
          CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
          CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
      std::memcpy(reinterpret_cast<char *>(params.data()) + offset, &map, sizeof map);
    };
    encode(found[0], left, kM, kK, kTile);
    encode(found[1], right, kK, kN, kDepth);

    CUfunction gemm = functionOf(gpu, module, "test");
    gpu.check(driver.funcSetAttribute(gemm, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                      int(found[2])));
    arguments[0] = params.data();
    gpu.check(driver.launchKernel(gemm, 1, 1, 1, kThreads, 1, 1, found[2], gpu.stream,
                                  arguments.data(), nullptr));
    return gpu.download<float>(product, kM * kN);
  }

private:
  static CUdeviceptr upload(const TestGpu &gpu, const std::vector<float> &values) {
    std::vector<U16> brainFloats(values.size());
    std::ranges::transform(values, brainFloats.begin(),
                           [](float value) { return U16(std::bit_cast<U32>(value) >> 16); });
    return gpu.upload(brainFloats);
  }

  std::vector<float> a = wholeNumbers(kM * kK);
  std::vector<float> b = wholeNumbers(kK * kN);
};

TEST(WarpgroupLibraries, CutlassMultipliesMatrices) {
  CutlassGemm gemm;
  std::string ptx = compileWithLibraries(
      fmt::format("constexpr int kTile = {}, kDepth = {};\n#include \"CutlassGemm.cu\"",
                  CutlassGemm::kTile, CutlassGemm::kDepth));
  for (const char *opcode : {"cp.async.bulk.tensor", "wgmma.mma_async", "setmaxnreg"})
    EXPECT_NE(ptx.find(opcode), ptx.npos) << opcode;
  std::vector<float> expected = gemm.expected();
  inEachMode([&](const TestGpu &gpu) { EXPECT_EQ(gemm.run(gpu, ptx), expected); });

  auto cyclesWith = [&](bool omitsProducts) {
    TestGpu gpu({.timing = vgpu::Timing(), .omitsProducts = omitsProducts});
    std::array<CUevent, 2> events = {};
    for (CUevent &event : events)
      gpu.check(gpu.driver.eventCreate(&event, 0));
    gpu.check(gpu.driver.eventRecord(events[0], gpu.stream));
    EXPECT_EQ(gemm.run(gpu, ptx), omitsProducts ? std::vector<float>(expected.size()) : expected);
    gpu.check(gpu.driver.eventRecord(events[1], gpu.stream));
    gpu.check(gpu.finish());
    float milliseconds = 0;
    gpu.check(gpu.driver.eventElapsedTime(&milliseconds, events[0], events[1]));
    return milliseconds;
  };
  EXPECT_EQ(cyclesWith(true), cyclesWith(false));

  auto mutant = [&](std::string_view old, std::string_view with = "") {
    return [&gemm, text = replaced(ptx, old, with)] { gemm.run(TestGpu(kChecked), text); };
  };
  EXPECT_THAT(mutant("wgmma.fence.sync.aligned;"), failsWith("no wgmma.fence"));
  EXPECT_THAT(mutant("wgmma.commit_group.sync.aligned;"), failsWith("wgmma"));
  // The first gives a stage back too early, and the second lets the epilogue start too early.
  EXPECT_THAT(mutant("wgmma.wait_group.sync.aligned 1;", "wgmma.wait_group.sync.aligned 2;"),
              failsWith("race", "a wgmma, which lasts until", "cp.async.bulk.tensor"));
  EXPECT_THAT(mutant("wgmma.wait_group.sync.aligned 0;"), failsWith("wgmma.wait_group"));
}

TEST(WarpgroupLibraries, WgmmaReadsEachOfCutesLayouts) {
  constexpr U32 kM = 64, kN = 128, kK = 64;
  std::string source = fmt::format("constexpr int kN = {};\n#include \"CuteLayouts.cu\"\n", kN);
  std::vector<std::pair<std::string, float>> kernels;
  auto add = [&](const std::string &arguments, float sign) {
    kernels.emplace_back(fmt::format("kernel{}", kernels.size()), sign);
    source += fmt::format("KERNEL({}, {})\n", kernels.back().first, arguments);
  };
  for (const char *swizzle : {"INTER", "SW32", "SW64", "SW128"})
    for (auto [ofA, ofB] : {std::pair("K", "MN"), std::pair("MN", "K")})
      add(fmt::format("SM90_64x128x16_F32BF16BF16_SS<Major::{0}, Major::{1}>, "
                      "Layout_{0}_{2}_Atom<bfloat16_t>, Layout_{1}_{2}_Atom<bfloat16_t>, false",
                      ofA, ofB, swizzle),
          1);
  add("SM90_64x8x16_F32F16F16_SS<Major::K, Major::K, ScaleIn::One, ScaleIn::Neg>, "
      "Layout_K_SW128_Atom<half_t>, Layout_K_SW128_Atom<half_t>, false",
      -1);
  add("SM90_64x64x16_F32F16F16_RS<Major::K, Major::MN, ScaleIn::Neg>, "
      "Layout_K_INTER_Atom<half_t>, Layout_MN_SW128_Atom<half_t>, true",
      -1);
  std::string ptx = compileWithLibraries(source);

  std::vector<float> operands = wholeNumbers((kM + kN) * kK);
  auto multiply = [&](const TestGpu &gpu, const std::string &text) {
    CUmodule module = loadModule(gpu, text);
    for (const auto &[name, sign] : kernels) {
      std::vector<float> expected(kM * kN);
      for (U32 index = 0; index < expected.size(); ++index)
        for (U32 k = 0; k < kK; ++k)
          expected[index] +=
              sign * operands[index / kN * kK + k] * operands[(kM + index % kN) * kK + k];
      CUdeviceptr product = gpu.allocate(expected.size() * sizeof(float));
      gpu.check(
          gpu.launch(functionOf(gpu, module, name), threads(128), product, gpu.upload(operands)));
      EXPECT_EQ(gpu.download<float>(product, expected.size()), expected) << name;
    }
  };
  inEachMode([&](const TestGpu &gpu) { multiply(gpu, ptx); });

  auto mutant = [&](std::string_view old, const vgpu::DeviceSpec &spec = {}) {
    return [&multiply, spec, text = replaced(ptx, old)] { multiply(TestGpu(spec), text); };
  };
  EXPECT_THAT(mutant("wgmma.fence.sync.aligned;"), failsWith("no wgmma.fence"));
  EXPECT_THAT(mutant("wgmma.commit_group.sync.aligned;"), failsWith("no wgmma.commit_group"));
  EXPECT_THAT(mutant("wgmma.wait_group.sync.aligned 0;"), failsWith("no wgmma.wait_group"));
  EXPECT_THAT(mutant("fence.proxy.async.shared::cta;", kChecked),
              failsWith("no fence.proxy.async", "wgmma.mma_async"));
}

} // namespace
} // namespace mpk::test
