// The API's path for real GPUs, through the tests' libcuda.so.1.

#include "runtime/api/Handles.h"
#include "test/compiler/api/ApiRig.h"

#include <dlfcn.h>
#include <gmock/gmock.h>

namespace mpk::test {
namespace {

/// A library that is already loaded is found by its name, ahead of the system's.
const Driver &fakeDriver() {
  setenv("MPK_FAKE_GPUS", "sms=4;sms=5", 1);
  EXPECT_NE(dlopen(MPK_FAKE_CUDA, RTLD_NOW), nullptr);
  return cudaDriver();
}

std::vector<std::string> calls;

Driver recordingDriver() {
  Driver driver;
// NOLINTNEXTLINE(bugprone-macro-parentheses): `member` is a member's name.
#define MPK_RECORD(member, symbol)                                                                 \
  driver.member = [](auto... arguments) {                                                          \
    calls.emplace_back(#member);                                                                   \
    return cudaDriver().member(arguments...);                                                      \
  };
  MPK_DRIVER_FUNCTIONS(MPK_RECORD)
#undef MPK_RECORD
  return driver;
}

/// A decode step of one sequence, whose lists are in device memory.
class CudaPath : public testing::Test {
protected:
  CudaPath() {
    driver.check(driver.primaryCtxRetain(&context, 1), "retaining");
    driver.check(driver.ctxPushCurrent(context), "pushing");
    driver.check(driver.streamCreate(&stream, CU_STREAM_NON_BLOCKING), "creating a stream");
  }
  ~CudaPath() override {
    driver.ctxPopCurrent(nullptr);
    driver.primaryCtxRelease(1);
  }

  mpkc::Model bind(const mpkc::Device &device) {
    mpk_model_options options{};
    options.weights_path = checkpoint.folder.c_str();
    auto list = [&](const std::vector<int32_t> &values, const std::vector<int64_t> &shape = {}) {
      mpk_tensor &tensor = tensors.emplace_back(tensorOf(values, shape));
      tensor.data = device.allocate(values.size() * sizeof(int32_t));
      device.write(tensor.data, values.data(), values.size() * sizeof(int32_t));
      return &tensor;
    };
    step.token_ids = list({checkpoint.prompt[0]});
    step.query_starts = list({0, 1});
    step.sequence_lengths = list({1});
    step.block_table = list({5, 2}, {1, 2});
    step.tokens = list({-1});
    return {device, checkpoint.compile(), options};
  }

  const Driver &driver = fakeDriver();
  Checkpoint checkpoint{"llama"};
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  std::deque<mpk_tensor> tensors;
  mpk_step step = {};
};

TEST_F(CudaPath, AStepIsExactlyOneLaunchOnTheGivenStream) {
  static CUstream launchedOn = nullptr;
  Driver recording = recordingDriver();
  recording.launchCooperativeKernel = [](auto... arguments) {
    launchedOn = std::get<CUstream>(std::tuple(arguments...));
    return recordingDriver().launchCooperativeKernel(arguments...);
  };
  Gpu gpu = Gpu::allCuda().at(1);
  gpu.driver = &recording;
  mpkc::Device device(new mpk_device{std::make_shared<api::OpenDevice>(gpu)});
  mpkc::Model model = bind(device);
  calls.clear();
  step.size = sizeof step;
  EXPECT_EQ(mpk_model_check_step(model.get(), &step), MPK_OK);
  model.step(step, stream);
  EXPECT_THAT(calls, testing::ElementsAre("launchCooperativeKernel"));
  EXPECT_EQ(launchedOn, stream);
  model.wait(stream);
}

TEST_F(CudaPath, OneRecordedLaunchIsReplayedForAWholeGeneration) {
  mpkc::Device device({0, nullptr, context, nullptr, 0});
  mpkc::Model model = bind(device);
  CUgraph graph = nullptr;
  CUgraphExec runnable = nullptr;
  driver.check(driver.streamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL), "capturing");
  model.step(step, stream);
  driver.check(driver.streamEndCapture(stream, &graph), "capturing");
  driver.check(driver.graphInstantiate(&runnable, graph, 0), "instantiating");

  auto replay = [&](int32_t token, int32_t length) {
    device.write(step.token_ids->data, &token, sizeof token);
    device.write(step.sequence_lengths->data, &length, sizeof length);
    driver.check(driver.graphLaunch(runnable, stream), "replaying");
    model.wait(stream);
    device.read(&token, step.tokens->data, sizeof token);
    return token;
  };
  std::vector<int32_t> chosen;
  for (int32_t position = 0; position < std::ssize(checkpoint.sequence); ++position) {
    EXPECT_THAT(badInput([&] { replay(256, position + 1); }), testing::HasSubstr("is 256"));
    chosen.push_back(replay(checkpoint.sequence[position], position + 1));
  }
  chosen.erase(chosen.begin(), chosen.end() - std::ssize(checkpoint.tokens));
  EXPECT_EQ(chosen, checkpoint.tokens);
}

TEST_F(CudaPath, AStepWorksUnderAnotherContextAndLeavesThatCurrent) {
  mpkc::Device device({0, "cuda:0", nullptr, nullptr, 0});
  mpkc::Model model = bind(device);
  model.step(step);
  model.wait();
  int32_t token = -1;
  device.read(&token, step.tokens->data, sizeof token);
  EXPECT_GE(token, 0);
  CUdevice current = -1;
  driver.check(driver.ctxGetDevice(&current), "asking");
  EXPECT_EQ(current, 1);
}

TEST_F(CudaPath, AnErrorWhileTheKernelRunsEndsItsRequestsAndNoLaterOnes) {
  Driver failing = driver;
  Gpu gpu = Gpu::allCuda().at(1);
  gpu.driver = &failing;
  mpkc::Engine engine(bind(mpkc::Device(new mpk_device{std::make_shared<api::OpenDevice>(gpu)})));
  mpk_request request{
      0, checkpoint.prompt.data(), checkpoint.prompt.size(), 1000, nullptr, 0, {}, nullptr};
  engine.submit(request);
  engine.poll();
  failing.streamQuery = [](CUstream) { return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED; };
  EXPECT_THROW(engine.poll(), mpkc::Error);
  failing.streamQuery = driver.streamQuery;
  EXPECT_EQ(engine.poll().back().kind, MPK_ENGINE_FAILED);

  engine.submit(request);
  EXPECT_EQ(engine.poll().at(0).token, checkpoint.tokens[0]);
}

TEST_F(CudaPath, WrongDevicesAreRefused) {
  auto refusalOf = [](const mpk_device_options &options) {
    return badInput([&] { mpkc::Device device(options); });
  };
  EXPECT_EQ(refusalOf({0, "cuda:0", context, nullptr, 0}),
            "the context is on cuda:1, and the device is 'cuda:0'");
  EXPECT_THAT(refusalOf({0, "cuda:2", nullptr, nullptr, 0}), testing::HasSubstr("last GPU"));
  EXPECT_THAT(refusalOf({0, "gpu", nullptr, nullptr, 0}), testing::HasSubstr("expected cuda"));
  EXPECT_THAT(refusalOf({0, nullptr, nullptr, nullptr, 1}), testing::HasSubstr("virtual GPU"));
}

} // namespace

} // namespace mpk::test
