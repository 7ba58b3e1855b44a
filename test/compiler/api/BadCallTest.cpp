// Each wrong call gives a status and a message, and leaves its handle usable.

#include "test/compiler/api/ApiRig.h"

#include <cmath>
#include <gmock/gmock.h>

namespace mpk::test {
namespace {

using testing::HasSubstr;

class BadCall : public testing::Test {
protected:
  static constexpr int64_t kPages = 4;

  BadCall() {
    for (mpk_tensor &cache : caches) {
      cache.shape[0] = kPages;
      cache.data = &memory[(&cache - caches.data()) * memory.size() / caches.size()];
    }
  }

  mpkc::Model bind() const {
    mpk_model_options options{};
    options.caches = caches.data();
    options.cache_count = caches.size();
    return checkpoint.bind(module, options);
  }

  /// Its first sequence reads a page that it does not write.
  static Batch soundBatch(bool isPrompt = false) {
    Batch batch(16, 2, 256);
    batch.isPrompt = isPrompt;
    batch.add(std::vector{5, 6}, 16, std::vector{0, 1});
    batch.add(std::vector{7, 8, 9}, 0, std::vector{2});
    return batch;
  }

  Checkpoint checkpoint{"llama"};
  mpkc::Module module = checkpoint.compile();
  std::vector<mpk_tensor> caches = module.tensors(MPK_CACHES);
  std::vector<uint16_t> memory = std::vector<uint16_t>(caches.size() * kPages * 16 * 2 * 32);
};

/// Whether the steps are of prompts, whose lists other code reads.
class BadData : public BadCall, public testing::WithParamInterface<bool> {};

TEST_P(BadData, IsRefusedOnTheDeviceAndWritesNothing) {
  mpkc::Model model = bind();
  std::vector<float> expected = soundBatch(GetParam()).runOn(model);
  std::pair<std::function<void(Batch &)>, const char *> cases[] = {
      {[](Batch &b) { b.tokenIds[1] = 256; }, "token_ids[1] is 256; expected 0 to 255"},
      {[](Batch &b) { b.tokenIds[4] = -1; }, "token_ids[4] is -1"},
      {[](Batch &b) { b.positions[2] = -1; }, "row 2 is at position -1"},
      {[](Batch &b) { b.positions[2] = int64_t(1) << 32; }, "position 4294967296"},
      {[](Batch &b) { b.lengths[1] = 2; }, "row 4 is at position 2"},
      {[](Batch &b) {
         std::swap(b.positions[0], b.positions[1]), std::swap(b.slots[0], b.slots[1]);
       },
       "does not follow"},
      {[](Batch &b) { b.positions[0] = b.slots[0] = 31, b.positions[1] = 32, b.lengths[0] = 33; },
       "no entry for position 32"},
      {[](Batch &b) { b.queryStarts[2] = 6; }, "query_starts[2] is 6"},
      {[](Batch &b) { b.queryStarts[0] = 3; }, "query_starts[1] is 2"},
      {[](Batch &b) { b.blockTable[2] = kPages; }, "page 4 to sequence 1"},
      {[](Batch &b) { b.blockTable[0] = -1; }, "page -1 to sequence 0"},
      {[](Batch &b) { b.blockTable[0] = 2; }, "that sequence 0 also uses"},
      {[](Batch &b) { b.blockTable[0] = 1; }, "that sequence 0 also uses"},
      {[](Batch &b) { b.slots[3] = 7; }, "slot_mapping[3] is 7"},
      {[](Batch &b) { b.outputRows[0] = 5; }, "output_rows[0] is 5"}};
  for (const auto &[spoil, message] : cases) {
    SCOPED_TRACE(message);
    std::ranges::fill(memory, 0);
    Batch batch = soundBatch(GetParam());
    spoil(batch);
    model.step(batch.step());
    EXPECT_EQ(std::ranges::count(memory, 0), std::ssize(memory));
    EXPECT_TRUE(std::ranges::all_of(batch.logits, [](float logit) { return std::isnan(logit); }));

    // A later step runs, and the refusal is still reported, once.
    Batch later = soundBatch(GetParam());
    model.step(later.step());
    EXPECT_TRUE(later.logits == expected);
    EXPECT_THAT(badInput([&] { model.wait(); }), HasSubstr(message));
    model.wait();
  }
}

INSTANTIATE_TEST_SUITE_P(Both, BadData, testing::Bool());

TEST_F(BadCall, WrongSamplingAndLogitsThatAreNotFiniteAreReported) {
  mpkc::Model model = bind();
  Batch batch = soundBatch();
  mpk_step step = batch.step();
  for (mpk_sampling wrong :
       {mpk_sampling{-1, 0, 0, 0}, {NAN, 0, 0, 0}, {1, 2, 0, 0}, {1, 0, -1, 0}}) {
    std::vector<mpk_sampling> samplings(5);
    samplings[3] = wrong;
    step.sampling = samplings.data();
    model.step(step);
    EXPECT_THAT(badInput([&] { model.wait(); }), HasSubstr("sampling[3]"));
  }
  std::ranges::fill(memory, 0x7fc0);
  model.step(batch.step());
  EXPECT_EQ(mpk_model_status(model.get(), nullptr), MPK_FAILED);
  EXPECT_THAT(mpk_last_error(), HasSubstr("NaN"));
  EXPECT_TRUE(std::isfinite(batch.logits.back()));
  model.wait();
}

TEST_F(BadCall, WrongDescriptionsAreRefusedBeforeALaunch) {
  mpkc::Model model = bind();
  Batch batch = soundBatch();
  auto own = [](const mpk_tensor *tensor) -> mpk_tensor & {
    return *const_cast<mpk_tensor *>(tensor);
  };
  std::pair<std::function<void(mpk_step &)>, const char *> cases[] = {
      {[](mpk_step &s) { s.size = 0; }, "set it to sizeof(mpk_step)"},
      {[](mpk_step &s) { s.token_ids = nullptr; }, "token_ids or embeddings"},
      {[](mpk_step &s) { s.block_table = nullptr; }, "'block_table' is null"},
      {[](mpk_step &s) { s.query_starts = nullptr; }, "'query_starts' is null"},
      {[](mpk_step &s) { s.logits = s.tokens = nullptr; }, "no result"},
      {[](mpk_step &s) { s.hidden_states = s.logits; }, "compile the model with hidden_states"},
      {[&](mpk_step &s) { own(s.token_ids).dtype = MPK_F32; }, "expected a list of i32 or i64"},
      {[&](mpk_step &s) { own(s.token_ids).dtype = 99; }, "no mpk_dtype"},
      {[&](mpk_step &s) { own(s.token_ids).rank = 9; }, "rank 9"},
      {[&](mpk_step &s) { own(s.token_ids).shape[0] = 65; },
       "65 entries; expected 1 to 64, or up to 2048 with is_prompt"},
      {[&](mpk_step &s) { own(s.token_ids).shape[0] = 2049, s.is_prompt = 1; },
       "expected 1 to 2048"},
      {[&](mpk_step &s) { own(s.token_ids).shape[0] = 0; }, "extent of 0"},
      {[&](mpk_step &s) { own(s.token_ids).strides[0] = 2; }, "last stride of 2"},
      {[&](mpk_step &s) { own(s.positions).shape[0] = 4; }, "4 entries; expected 5"},
      {[&](mpk_step &s) { own(s.positions).data = &batch.tokenIds[1]; }, "not a multiple"},
      {[&](mpk_step &s) { own(s.block_table).dtype = MPK_I64; }, "expected i32 [2, any]"},
      {[&](mpk_step &s) { own(s.logits).shape[1] = 255; }, "expected f32 [5, 256]"},
      {[&](mpk_step &s) { own(s.logits).strides[0] = 255, own(s.logits).strides[1] = 1; },
       "overlap"}};
  for (const auto &[spoil, message] : cases) {
    mpk_step step = batch.step();
    spoil(step);
    for (mpk_status status :
         {mpk_model_check_step(model.get(), &step), mpk_model_step(model.get(), &step, nullptr)})
      EXPECT_EQ(status, MPK_BAD_INPUT) << message;
    EXPECT_THAT(mpk_last_error(), HasSubstr(message));
  }
  mpk_step step = batch.step();
  EXPECT_EQ(mpk_model_check_step(model.get(), &step), MPK_OK);
  EXPECT_EQ(std::ranges::count(memory, 0), std::ssize(memory));
  EXPECT_TRUE(std::isfinite(batch.runOn(model).back()));
}

TEST_F(BadCall, WrongCachesAreRefused) {
  std::pair<std::function<void()>, const char *> cases[] = {
      {[&] { caches.pop_back(); }, "there are 3 caches; expected 4"},
      {[&] { caches[1].dtype = MPK_F16; }, "'caches[1]' is f16"},
      {[&] { caches[2].shape[0] = 3; }, "expected bf16 [4, 16, 2, 32]"},
      {[&] { caches[0].shape[1] = 8; }, "expected bf16 [any, 16, 2, 32]"},
      {[&] { caches[0].data = &memory[1]; }, "multiples of 16 bytes"},
      {[&] { caches[3].data = caches[0].data; }, "'caches[3]' overlaps"},
      {[&] { caches[1].data = &memory[1024]; }, "'caches[1]' overlaps"},
      {[&] { std::ranges::copy(std::array{512, 64, 32, 1}, caches[0].strides); }, "overlap"},
      {[&] { std::ranges::copy(std::array{1024, 32, 512, 1}, caches[0].strides); },
       "different strides"}};
  const std::vector<mpk_tensor> sound = caches;
  for (const auto &[spoil, message] : cases) {
    caches = sound;
    spoil();
    EXPECT_THAT(badInput([&] { bind(); }), HasSubstr(message));
  }
}

TEST_F(BadCall, NullIsRefusedOrIgnored) {
  mpkc::Model model = bind();
  mpk_model *made = nullptr;
  size_t count = 0;
  for (mpk_status status : {mpk_compile(nullptr, nullptr),
                            mpk_compile_check(nullptr),
                            mpk_device_open(nullptr, nullptr),
                            mpk_device_allocate(nullptr, 1, nullptr),
                            mpk_device_free(nullptr, nullptr),
                            mpk_device_write(nullptr, &count, &count, 1),
                            mpk_device_read(virtualGpu().get(), nullptr, &count, 1),
                            mpk_module_load(nullptr, 1, nullptr),
                            mpk_module_save(module.get(), nullptr),
                            mpk_module_get_info(module.get(), nullptr),
                            mpk_module_get_tensors(module.get(), MPK_INPUTS, nullptr, &count),
                            mpk_model_create(nullptr, module.get(), nullptr, &made),
                            mpk_model_run(model.get(), nullptr, 1, nullptr),
                            mpk_model_step(model.get(), nullptr, nullptr),
                            mpk_model_check_step(nullptr, nullptr),
                            mpk_model_status(nullptr, nullptr),
                            mpk_engine_create(model.get(), nullptr, nullptr),
                            mpk_engine_submit(nullptr, nullptr, nullptr),
                            mpk_engine_cancel(nullptr, 0),
                            mpk_engine_poll(nullptr, nullptr, 0, &count, 0),
                            mpk_engine_get_info(nullptr, nullptr)})
    EXPECT_EQ(status, MPK_BAD_INPUT);
  EXPECT_EQ(made, nullptr);
  mpk_engine_destroy(nullptr);
  mpk_model_destroy(nullptr);
  mpk_module_destroy(nullptr);
  mpk_device_destroy(nullptr);
}

TEST_F(BadCall, ALaterReleasesOptionsAreTakenOnlyIfTheyAskNothingNew) {
  struct {
    mpk_device_options known;
    int64_t added;
  } later = {{sizeof later, "virtual", nullptr, nullptr, 0, nullptr}, 0};
  mpk_device *device = nullptr;
  EXPECT_EQ(mpk_device_open(&later.known, &device), MPK_OK);
  mpk_device_destroy(device);
  later.added = 1;
  EXPECT_EQ(mpk_device_open(&later.known, &device), MPK_BAD_INPUT);
  EXPECT_THAT(mpk_last_error(), HasSubstr("later release"));
}

TEST_F(BadCall, TheGraphLevelNamesWhatItHas) {
  std::vector<int32_t> ids = {1};
  EXPECT_THAT(badInput([&] { logitsOf(bind(), ids, 256); }), HasSubstr("caller's cache"));
  mpkc::Model model = checkpoint.bind(module);
  EXPECT_THAT(badInput([&] { model.run({tensorOf(ids, {}, "ids")}); }),
              HasSubstr("no input or output 'ids'; it has tokens, logits, token"));
  EXPECT_THAT(badInput([&] { model.run({tensorOf(ids, {}, "token")}); }), HasSubstr("missing"));
  EXPECT_THAT(badInput([&] { logitsOf(model, {256}, 256); }), HasSubstr("is 256"));
}

} // namespace

} // namespace mpk::test
