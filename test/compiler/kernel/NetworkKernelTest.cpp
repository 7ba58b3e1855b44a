// Random networks on the checked virtual GPU, against the float64 evaluator.

#include "compiler/OperatorGraph.h"
#include "compiler/json/JsonNetwork.h"
#include "runtime/tasks/Proof.h"
#include "test/compiler/kernel/Rig.h"
#include "test/evaluator/NetworkEvaluator.h"
#include "test/evaluator/RandomNetwork.h"
#include "tools/measure/Synthetic.h"

#include <gtest/gtest.h>

namespace mpk {
namespace {

/// TF32 keeps 11 bits of each operand.
constexpr double kTf32Bound = 0.01;
constexpr double kFloat32Bound = 1e-4;

CompileOptions randomOptions(uint64_t seed) {
  std::mt19937_64 random(seed);
  return {.target = builtInTargets()[random() % builtInTargets().size()],
          .workers = std::array{1, 2, 3, 7, 16, 58}[random() % 6],
          .matmul = seed % 3 != 0 ? Matmul::F32 : Matmul::Tf32};
}

JsonValue networkOf(uint64_t seed) {
  return JsonValue::parse(test::makeRandomNetwork(seed), "graph");
}

test::NamedTensors evaluate(const JsonValue &json, const test::NamedTensors &inputs) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  auto module = importOperatorGraph(context, readJsonNetwork(json, nullptr), {});
  return test::evaluate(*module->getOps<graph::NetworkOp>().begin(), inputs);
}

void expectRight(uint64_t seed) {
  SCOPED_TRACE(seed);
  JsonValue json = networkOf(seed);
  CompileOptions options = randomOptions(seed);
  Artifact artifact = test::lowered(json, nullptr, options).build();
  Device device(Gpu::makeVirtual(options.target, vgpu::Checking{seed}));
  Instance instance(device, artifact, nullptr, {.positions = 1, .makeWeight = makeRandomWeight});

  std::mt19937_64 random(seed);
  test::NamedTensors inputs;
  std::vector<DeviceMemory> memory;
  std::vector<uint64_t> addresses;
  for (uint32_t port : instance.ports()) {
    const Buffer &buffer = artifact.program.buffers[port];
    std::vector<float> values(volumeOf(buffer.boundShape()), NAN);
    if (buffer.kind == BufferKind::Input) {
      std::ranges::generate(values, [&] { return std::normal_distribution<float>()(random); });
      inputs[buffer.port].assign(values.begin(), values.end());
    }
    addresses.push_back(memory.emplace_back(DeviceMemory::holding(device, values)).address());
  }
  test::NamedTensors expected = evaluate(json, inputs);

  // The second launch finds the counters and the scratch as the first left them.
  for (int launch = 0; launch < 2; ++launch) {
    instance.launchNetwork(addresses, device.stream());
    Group(instance).finish();
  }
  for (size_t n = 0; n < memory.size(); ++n)
    if (const Buffer &buffer = artifact.program.buffers[instance.ports()[n]];
        buffer.kind == BufferKind::Output) {
      std::vector<float> found(volumeOf(buffer.boundShape()));
      memory[n].read(0, found.data(), std::ssize(found) * sizeof(float));
      double error = 0, size = 0;
      for (size_t i = 0; i < found.size(); ++i) {
        error += std::pow(found[i] - expected[buffer.port].at(i), 2);
        // A result that cancels to nothing is judged by the size of its terms.
        size += std::pow(expected[buffer.port][i], 2) + 0.01;
      }
      EXPECT_LE(std::sqrt(error),
                (options.matmul == Matmul::F32 ? kFloat32Bound : kTf32Bound) * std::sqrt(size))
          << buffer.port;
    }
}

TEST(RandomNetworks, AgreeWithTheEvaluator) {
  for (uint64_t seed = 0; seed < 12; ++seed)
    expectRight(seed);
}

TEST(RandomNetworks, AreSafeAndReadBackFromEveryStage) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    Compilation first = test::lowered(networkOf(seed), nullptr, randomOptions(seed));
    ASSERT_TRUE(first.verify().isSafe());
    Compilation again =
        test::lowered(JsonValue::parse(first.graphJson(), "written"), nullptr, randomOptions(seed));
    EXPECT_EQ(again.graphJson(), first.graphJson());
    EXPECT_EQ(again.cuda(), first.cuda());
    EXPECT_EQ(Compilation::fromIr(first.taskIr(), "tasks").cuda(), first.cuda());
  }
}

class FullRandomNetworks : public testing::TestWithParam<uint64_t> {};

TEST_P(FullRandomNetworks, AgreeWithTheEvaluator) { expectRight(GetParam()); }

INSTANTIATE_TEST_SUITE_P(Full, FullRandomNetworks, testing::Range<uint64_t>(12, 160));

} // namespace
} // namespace mpk
