#include "test/compiler/kernel/Rig.h"
#include "test/support/TestSupport.h"

#include <gmock/gmock.h>

namespace mpk {
namespace {

TEST(SelfTest, NoticesAGraphThatDoesNotReplayItsStep) {
  std::filesystem::path folder = test::sourcePath("test/data/checkpoints/llama");
  test::Rig rig(folder, {.workers = 4}, std::nullopt);
  cli::SelfTestResult result = cli::selfTest(rig.device, rig.artifact, folder);
  EXPECT_EQ(result.problem, "");
  EXPECT_EQ(result.replays, 2U);

  Driver runsGraphsOnce = vgpu::virtualDriver();
  runsGraphsOnce.graphLaunch = [](CUgraphExec graph, CUstream stream) {
    static CUgraphExec last = nullptr;
    return std::exchange(last, graph) == graph ? CUDA_SUCCESS
                                               : vgpu::virtualDriver().graphLaunch(graph, stream);
  };
  Gpu faulty = rig.device.gpu();
  faulty.driver = &runsGraphsOnce;
  result = cli::selfTest(Device(faulty), rig.artifact, folder);
  EXPECT_THAT(result.problem, testing::HasSubstr("when a CUDA graph replays"));
  EXPECT_EQ(result.replays, 1U);
}

} // namespace
} // namespace mpk
