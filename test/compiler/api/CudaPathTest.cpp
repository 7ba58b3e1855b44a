// The API's path for real GPUs, through the tests' libcuda.so.1.

#include "runtime/api/Handles.h"
#include "test/compiler/api/ApiRig.h"

#include <dlfcn.h>
#include <future>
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
  mpkc::Device device({0, nullptr, context, nullptr, 0, nullptr});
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
  mpkc::Device device({0, "cuda:0", nullptr, nullptr, 0, nullptr});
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

TEST_F(CudaPath, AnEngineSlicesWithoutAWatchdog) {
  static uint64_t slice = 0;
  Driver watching = driver;
  watching.launchCooperativeKernel = [](auto... arguments) {
    void **parameters = std::get<void **>(std::tuple(arguments...));
    slice = static_cast<device::LaunchParams *>(parameters[0])->serving.sliceNanoseconds;
    return cudaDriver().launchCooperativeKernel(arguments...);
  };
  Gpu gpu = Gpu::allCuda().at(1);
  gpu.driver = &watching;
  auto millisecondsOf = [&](bool hasWatchdog, mpk_engine_options options) {
    gpu.hasWatchdog = hasWatchdog;
    mpkc::Model model = bind(mpkc::Device(new mpk_device{std::make_shared<api::OpenDevice>(gpu)}));
    mpk_engine *created = nullptr;
    mpkc::check(mpk_engine_create(model.get(), &options, &created));
    mpkc::Engine engine(created);
    engine.submit({0, checkpoint.prompt.data(), 1, 1, nullptr, 0, {}, nullptr});
    engine.poll();
    return slice / 1000000;
  };
  constexpr size_t kSize = sizeof(mpk_engine_options);
  EXPECT_EQ(millisecondsOf(false, {kSize, 0, 0, 0}), 100U);
  EXPECT_EQ(millisecondsOf(false, {kSize, 0, 0, 900}), 900U);
  EXPECT_EQ(millisecondsOf(true, {kSize, 0, 0, INT64_MAX}), 250U);
  EXPECT_EQ(millisecondsOf(false, {offsetof(mpk_engine_options, slice_ms), 0, 0, 900}), 100U);
}

TEST_F(CudaPath, AnEngineTakesCallsWhileTheDriverHoldsUpAPoll) {
  // Every driver call waits for another thread to get through the engine's calls.
  static std::function<void()> meanwhile;
  static std::vector<std::future<void>> others;
  static std::atomic<bool> isWaiting = false;
  static auto holdUp = [](const char *name) {
    if (!meanwhile || isWaiting.exchange(true))
      return;
    calls.emplace_back(name);
    others.push_back(std::async(std::launch::async, meanwhile));
    ASSERT_EQ(others.back().wait_for(std::chrono::seconds(30)), std::future_status::ready) << name;
    isWaiting = false;
  };
  Driver slow;
// NOLINTNEXTLINE(bugprone-macro-parentheses): `member` is a member's name.
#define MPK_HOLD_UP(member, symbol)                                                                \
  slow.member = [](auto... arguments) {                                                            \
    holdUp(#member);                                                                               \
    return cudaDriver().member(arguments...);                                                      \
  };
  MPK_DRIVER_FUNCTIONS(MPK_HOLD_UP)
#undef MPK_HOLD_UP
  Gpu gpu = Gpu::allCuda().at(1);
  gpu.driver = &slow;
  mpkc::Engine engine(bind(mpkc::Device(new mpk_device{std::make_shared<api::OpenDevice>(gpu)})));
  mpk_request request{0,      checkpoint.prompt.data(), checkpoint.prompt.size(), 1, nullptr, 0, {},
                      nullptr};
  engine.submit(request);
  engine.submit(request);
  calls.clear();
  meanwhile = [&] {
    engine.cancel(0);
    engine.poll(0, 0);
    if (engine.info().launches == 0)
      engine.submit(request);
  };
  std::map<int64_t, int32_t> tokens;
  int64_t endings = 0;
  while (engine.info().open_requests != 0 || std::ranges::count(calls, "memcpyDtoHAsync") == 0)
    for (const mpk_event &event : engine.poll())
      if (event.kind == MPK_TOKEN)
        tokens[event.request] = event.token;
      else
        ++endings;
  others.clear();
  meanwhile = nullptr;
  EXPECT_THAT(calls, testing::IsSupersetOf({"launchCooperativeKernel", "streamQuery"}));
  EXPECT_GT(endings, 2);
  for (int64_t id = 1; id < endings; ++id)
    EXPECT_EQ(tokens[id], checkpoint.tokens[0]);
}

TEST_F(CudaPath, WrongDevicesAreRefused) {
  auto refusalOf = [](const mpk_device_options &options) {
    return badInput([&] { mpkc::Device device(options); });
  };
  EXPECT_EQ(refusalOf({0, "cuda:0", context, nullptr, 0, nullptr}),
            "the context is on cuda:1, and the device is 'cuda:0'");
  EXPECT_THAT(refusalOf({0, "cuda:2", nullptr, nullptr, 0, nullptr}),
              testing::HasSubstr("last GPU"));
  EXPECT_THAT(refusalOf({0, "gpu", nullptr, nullptr, 0, nullptr}),
              testing::HasSubstr("expected cuda"));
  EXPECT_THAT(refusalOf({0, nullptr, nullptr, nullptr, 1, nullptr}),
              testing::HasSubstr("virtual GPU"));
}

} // namespace

} // namespace mpk::test
