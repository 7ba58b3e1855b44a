// Layers with a window have pages and a block table of their own.

#include "support/Arithmetic.h"
#include "test/compiler/api/ApiRig.h"

#include <gmock/gmock.h>

namespace mpk::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr int64_t kPageSize = 4;
constexpr int64_t kWindow = 9;
constexpr int64_t kPages = 12;
/// A window and a step of three rows span so many.
constexpr int64_t kWindowPages = 4;
constexpr uint16_t kNan = 0xffff;

/// Its third layer of four has no window.
class CacheGroups : public testing::Test {
protected:
  CacheGroups() : module(compile()), vocabulary(module.info().vocabulary) {}

  mpkc::Module compile() const {
    mpk_compile_options options{};
    options.workers = 2;
    options.max_rows = 8;
    options.page_size = kPageSize;
    return gemma.compile(options);
  }

  /// With so many pages in each group.
  mpkc::Model bind(std::array<int64_t, 2> pages) {
    std::vector<mpk_tensor> caches = module.tensors(MPK_CACHES);
    for (size_t index = 0; index < caches.size(); ++index) {
      int64_t *shape = caches[index].shape;
      shape[0] = pages.at(module.cacheInfo(index).group);
      caches[index].data =
          memory.emplace_back(shape[0] * shape[1] * shape[2] * shape[3], kNan).data();
    }
    mpk_model_options options{};
    options.caches = caches.data();
    options.cache_count = caches.size();
    return gemma.bind(module, options);
  }

  /// The next rows of the checkpoint's sequence, with the windowed group's pages reused in turn.
  Batch batchAt(int64_t position) const {
    std::vector<int32_t> pages(kPages, -1);
    for (int64_t entry = std::max<int64_t>(position + 1 - kWindow, 0) / kPageSize;
         entry <= (position + 2) / kPageSize; ++entry)
      pages[entry] = static_cast<int32_t>(entry % kWindowPages);
    Batch batch(kPageSize, kPages, vocabulary);
    batch.add(std::span(gemma.sequence).subspan(position, 3), position, pages);
    return batch;
  }

  mpk_step withTwoTables(Batch &batch) {
    mpk_step step = batch.step();
    tables = {*step.block_table, tensorOf(allPages, {1, kPages})};
    step.block_table = nullptr;
    step.block_tables = tables.data();
    step.block_table_count = tables.size();
    return step;
  }

  Checkpoint gemma{"gemma3-odd-v4"};
  mpkc::Module module;
  int64_t vocabulary;
  std::deque<std::vector<uint16_t>> memory;
  std::vector<int32_t> allPages = {11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0};
  std::vector<mpk_tensor> tables;
};

TEST_F(CacheGroups, AreTheLayersWithOneWindow) {
  std::vector<std::pair<int64_t, int64_t>> found;
  for (size_t index = 0; index < module.tensors(MPK_CACHES).size(); ++index)
    found.emplace_back(module.cacheInfo(index).group, module.cacheInfo(index).window);
  auto local = testing::Pair(0, kWindow);
  auto global = testing::Pair(1, 0);
  EXPECT_THAT(found, ElementsAre(local, local, local, local, global, global, local, local));
  EXPECT_THAT(badInput([&] { module.cacheInfo(8); }), HasSubstr("no cache 8; the module has 8"));
}

TEST_F(CacheGroups, AWindowThatReusesItsPagesGivesTheBitsOfOneTableForAll) {
  mpkc::Model whole = bind({kPages, kPages});
  mpkc::Model grouped = bind({kWindowPages, kPages});
  std::vector<float> logits;
  for (int64_t position = 0; position < std::ssize(gemma.sequence); position += 3) {
    Batch single(kPageSize, kPages, vocabulary);
    single.add(std::span(gemma.sequence).subspan(position, 3), position, allPages);
    mpk_step released = single.step();
    released.size = offsetof(mpk_step, block_tables);
    released.block_table_count = 99;
    mpkc::check(mpk_model_step(whole.get(), &released, nullptr));
    whole.wait();

    Batch batch = batchAt(position);
    grouped.step(withTwoTables(batch));
    grouped.wait();
    ASSERT_TRUE(batch.logits == single.logits) << position;
    logits.insert(logits.end(), batch.logits.begin(), batch.logits.end());
  }
  EXPECT_TRUE(gemma.matches(logits));
}

TEST_F(CacheGroups, AnEngineNeedsOnlyAWindowOfPagesInAGroupThatHasOne) {
  std::vector<std::vector<float>> runs;
  for (int64_t windowPages : {kPages, divideUp(kWindow - 1, kPageSize) + 1}) {
    mpkc::Engine engine(bind({windowPages, kPages}));
    int64_t count = std::ssize(gemma.tokens);
    mpk_tensor logits = tensorOf(runs.emplace_back(count * vocabulary), {count, vocabulary});
    engine.submit({0, gemma.prompt.data(), gemma.prompt.size(), count, nullptr, 0, {}, &logits});
    while (engine.info().open_requests != 0)
      engine.poll();
    EXPECT_EQ(engine.info().free_pages, kPages);
  }
  EXPECT_TRUE(runs[0] == runs[1]);
  EXPECT_TRUE(gemma.matches(runs[1]));
}

TEST_F(CacheGroups, TooFewPagesAreRefused) {
  EXPECT_THAT(badInput([&] { bind({2, kPages}); }),
              HasSubstr("cache group 0 has 2 pages; expected at least 3"));
  EXPECT_THAT(badInput([&] { bind({kPages, 4}); }),
              HasSubstr("cache group 1 has 4 pages; expected at least 12"));
}

TEST_F(CacheGroups, WrongTablesAreRefused) {
  mpkc::Model model = bind({kWindowPages, kPages});
  std::pair<std::function<void(Batch &, mpk_step &)>, const char *> cases[] = {
      {[](Batch &, mpk_step &s) { s.block_table = s.block_tables; }, "and not both"},
      {[](Batch &, mpk_step &s) { s.block_table_count = 1; }, "has 1 block_tables; expected 2"},
      {[](Batch &, mpk_step &s) { s.block_tables = nullptr; }, "'block_tables' is null"},
      {[&](Batch &, mpk_step &) { tables[1].shape[1] = 11; }, "the shape and strides of the first"},
      {[&](Batch &, mpk_step &) { tables[1].dtype = MPK_F32; }, "'block_tables[1]' is f32"},
      // At position 15, the window starts with the last position of entry 1.
      {[](Batch &b, mpk_step &) { b.blockTable[1] = -1; }, "group 0 gives page -1 to sequence 0"},
      {[](Batch &b, mpk_step &) { b.blockTable[2] = 4; },
       "page 4 to sequence 0; the cache has pages 0 to 3"},
      {[](Batch &b, mpk_step &) { b.blockTable[2] = 3; }, "that sequence 0 also uses"},
      {[&](Batch &, mpk_step &) { allPages[0] = 12; }, "group 1 gives page 12 to sequence 0"},
      {[&](Batch &, mpk_step &) { allPages[0] = allPages[4]; }, "that sequence 0 also uses"}};
  for (const auto &[spoil, message] : cases) {
    Batch batch = batchAt(15);
    mpk_step step = withTwoTables(batch);
    spoil(batch, step);
    auto run = [&] {
      model.step(step);
      model.wait();
    };
    EXPECT_THAT(badInput(run), HasSubstr(message));
  }
}

} // namespace

} // namespace mpk::test
