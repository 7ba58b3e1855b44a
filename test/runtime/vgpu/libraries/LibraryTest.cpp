// Code that others wrote for real GPUs must give the right results, with nothing for checked mode
// to report.

#include "support/Error.h"
#include "test/runtime/vgpu/TestGpu.h"
#include "test/runtime/vgpu/libraries/LibraryCompiler.h"

#include <bit>
#include <fmt/core.h>
#include <numeric>
#include <random>
#include <span>

namespace mpk::test {
namespace {

void inEachMode(const std::function<void(const TestGpu &)> &action) {
  action(TestGpu());
  for (U64 seed : {0, 1}) {
    SCOPED_TRACE(fmt::format("checked, with seed {}", seed));
    action(TestGpu({.checking = vgpu::Checking{seed}}));
  }
}

/// Whole numbers from -limit to limit. Their sums are exact, in whatever order they are taken.
template <typename T>
std::vector<T> wholeNumbers(size_t count, S64 limit) {
  std::mt19937_64 random(count);
  std::vector<T> values(count);
  for (T &value : values)
    value = T(S64(random() % (2 * limit + 1)) - limit);
  return values;
}

/// An instance of a function in Cub.cu.
struct Collective {
  std::string type;
  std::string function;
  U32 groupSize;
  std::string algorithm;
  /// A warp's collective runs in several groups at once.
  U32 threadCount;

  bool isScan() const { return function.ends_with("Scan"); }
  std::string name() const {
    return fmt::format("{}_{}_{}{}", type, function, groupSize, algorithm);
  }
  std::string definition() const {
    return fmt::format("KERNEL({}, {}, {}, {}{})\n", name(), type, function, groupSize,
                       algorithm.empty() ? "" : ", cub::" + algorithm);
  }
};

std::vector<Collective> collectives() {
  std::vector<Collective> all;
  for (const char *function : {"warpReduce", "warpScan"}) {
    for (const char *type : {"short", "int", "long", "float", "double"})
      all.push_back({type, function, 32, "", 64});
    all.push_back({"int", function, 8, "", 40});
    all.push_back({"float", function, 16, "", 64});
    // A size that is no power of two goes through shared memory, in one group.
    all.push_back({"double", function, 7, "", 7});
  }
  auto addBlock = [&](const char *function, const char *algorithm) {
    all.push_back({"int", function, 256, algorithm, 256});
    all.push_back({"float", function, 96, algorithm, 96});
    all.push_back({"long", function, 75, algorithm, 75});
  };
  for (const char *algorithm : {"BLOCK_REDUCE_RAKING", "BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY",
                                "BLOCK_REDUCE_WARP_REDUCTIONS"})
    addBlock("blockReduce", algorithm);
  for (const char *algorithm :
       {"BLOCK_SCAN_RAKING", "BLOCK_SCAN_RAKING_MEMOIZE", "BLOCK_SCAN_WARP_SCANS"})
    addBlock("blockScan", algorithm);
  return all;
}

template <typename T>
std::vector<T> expectedOf(const Collective &collective, const std::vector<T> &in) {
  auto sum = [](std::span<const T> values) {
    return std::accumulate(values.begin(), values.end(), T());
  };
  std::vector<T> expected;
  for (size_t first = 0; first < in.size(); first += collective.groupSize) {
    std::span<const T> group(&in[first], collective.groupSize);
    if (!collective.isScan()) {
      expected.insert(expected.end(),
                      {sum(group), std::ranges::max(group), sum(group.first(group.size() - 3))});
      continue;
    }
    for (size_t index = 0; index < group.size(); ++index)
      expected.insert(expected.end(), {sum(group.first(index)),
                                       std::ranges::max(group.first(index + 1)), sum(group)});
  }
  return expected;
}

template <typename T, S64 Limit>
void check(const TestGpu &gpu, CUfunction function, const Collective &collective) {
  std::vector<T> in = wholeNumbers<T>(collective.threadCount, Limit);
  std::vector<T> expected = expectedOf(collective, in);
  CUdeviceptr out = gpu.allocate(expected.size() * sizeof(T));
  gpu.check(gpu.launch(function, threads(collective.threadCount), out, gpu.upload(in)));
  EXPECT_EQ(gpu.download<T>(out, expected.size()), expected);
}

TEST(Libraries, CubReducesAndScans) {
  const std::map<std::string, void (*)(const TestGpu &, CUfunction, const Collective &)> checks = {
      {"short", check<S16, 100>},
      {"int", check<S32, 1 << 22>},
      {"long", check<S64, S64(1) << 54>},
      {"float", check<float, 1 << 15>},
      {"double", check<double, S64(1) << 44>}};
  std::string source = "#include \"Cub.cu\"\n";
  for (const Collective &collective : collectives())
    source += collective.definition();
  std::string ptx = compileWithLibraries(source);

  inEachMode([&](const TestGpu &gpu) {
    CUmodule module = nullptr;
    gpu.check(gpu.driver.moduleLoadDataEx(&module, ptx.c_str(), 0, nullptr, nullptr));
    for (const Collective &collective : collectives()) {
      SCOPED_TRACE(collective.name());
      CUfunction function = nullptr;
      gpu.check(gpu.driver.moduleGetFunction(&function, module, collective.name().c_str()));
      checks.at(collective.type)(gpu, function, collective);
    }
  });
}

TEST(Libraries, CooperativeGroupsSynchronizeAGrid) {
  constexpr U32 kBlocks = 132, kThreads = 48, kCount = kBlocks * kThreads, kRounds = 6;
  std::vector<U32> start = wholeNumbers<U32>(2 * kCount, 1 << 30);
  std::vector<U32> expected = start;
  for (U32 round = 0; round < kRounds; ++round)
    expected = tabulate(kCount, [&](U32 self) {
      return 3 * expected[self] + expected[(self + kThreads + 1) % kCount];
    });
  std::string ptx = compileWithLibraries("#include \"GridSync.cu\"");

  inEachMode([&](const TestGpu &gpu) {
    CUdeviceptr words = gpu.upload(start);
    gpu.check(gpu.launch(
        gpu.load(ptx), {.grid = {kBlocks, 1, 1}, .block = {kThreads, 1, 1}, .isCooperative = true},
        words, kRounds));
    EXPECT_EQ(gpu.download(words, kCount), expected);
  });
}

TEST(Libraries, CuteMultipliesMatrices) {
  constexpr U32 kM = 128, kN = 192, kK = 160, kTile = 64;
  std::vector<float> operands = wholeNumbers<float>((kM + kN) * kK, 255);
  std::vector<U16> brainFloats(operands.size());
  std::ranges::transform(operands, brainFloats.begin(),
                         [](float value) { return U16(std::bit_cast<U32>(value) >> 16); });
  std::vector<float> expected(kM * kN);
  for (U32 row = 0; row < kM; ++row)
    for (U32 column = 0; column < kN; ++column)
      for (U32 k = 0; k < kK; ++k)
        expected[row * kN + column] += operands[row * kK + k] * operands[(kM + column) * kK + k];
  std::string ptx = compileWithLibraries(
      fmt::format("constexpr int kM = {}, kN = {}, kK = {}, kTile = {};\n#include \"CuteGemm.cu\"",
                  kM, kN, kK, kTile));
  for (const char *opcode :
       {"cp.async.bulk", "mbarrier.try_wait", "ldmatrix", "mma.sync", "elect.sync"})
    EXPECT_NE(ptx.find(opcode), ptx.npos) << opcode;

  auto multiply = [&](const TestGpu &gpu) {
    CUdeviceptr product = gpu.allocate(expected.size() * sizeof(float));
    gpu.check(gpu.launch(gpu.load(ptx), {{kM / kTile, kN / kTile, 1}, {160, 1, 1}}, product,
                         gpu.upload(brainFloats)));
    EXPECT_EQ(gpu.download<float>(product, expected.size()), expected);
  };
  inEachMode(multiply);

  // The checker does see this kernel's accesses: without its fences, the refills race.
  std::string_view fence = "fence.proxy.async.shared::cta;";
  for (size_t at; (at = ptx.find(fence)) != ptx.npos;)
    ptx.erase(at, fence.size());
  EXPECT_THAT([&] { multiply(TestGpu({.checking = vgpu::Checking()})); },
              testing::ThrowsMessage<Failure>(mentions("no fence.proxy.async", "ldmatrix")));
}

} // namespace
} // namespace mpk::test
