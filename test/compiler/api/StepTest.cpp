// The graph and step levels, in checked mode.

#include "test/compiler/api/ApiRig.h"

#include <algorithm>
#include <gmock/gmock.h>
#include <numeric>
#include <random>

namespace mpk::test {
namespace {

constexpr int64_t kLayers = 2;
constexpr int64_t kHeads = 2;
constexpr int64_t kHeadSize = 32;
constexpr int64_t kVocabulary = 256;
constexpr uint16_t kNan = 0x7fc0;

const Checkpoint &llama() {
  static const Checkpoint checkpoint("llama");
  return checkpoint;
}

/// The order in memory of a layer's axes: keys or Values, Page, Token and Head.
struct Layout {
  const char *name;
  std::string_view axes;
  int64_t pageSize;
  /// Whether the block table is one list with a start for each sequence.
  bool isRagged;
};

std::ostream &operator<<(std::ostream &stream, const Layout &layout) {
  return stream << layout.name << "_" << layout.pageSize;
}

/// A caller's cache, full of NaN.
class Cache {
public:
  Cache(const Layout &layout, int64_t pages) : pageSize(layout.pageSize) {
    std::map<char, int64_t> extents = {{'V', 2}, {'P', pages}, {'T', pageSize}, {'H', kHeads}};
    int64_t span = kHeadSize;
    for (char axis : std::string(layout.axes.rbegin(), layout.axes.rend()))
      strides[axis] = std::exchange(span, span * extents[axis]);
    layerSize = span;
    values.assign(kLayers * layerSize, kNan);
    for (int64_t index = 0; index < 2 * kLayers; ++index)
      tensors.push_back({nullptr,
                         &values[offsetOf(index, 0, 0)],
                         MPK_BF16,
                         4,
                         {pages, pageSize, kHeads, kHeadSize},
                         {strides['P'], strides['T'], strides['H'], 1}});
  }

  /// Of all layers, in the order of the logical shape.
  std::vector<uint16_t> at(int64_t slot) const {
    std::vector<uint16_t> found;
    for (int64_t index = 0; index < 2 * kLayers; ++index)
      for (int64_t head = 0; head < kHeads; ++head)
        std::copy_n(&values[offsetOf(index, slot, head)], kHeadSize, std::back_inserter(found));
    return found;
  }

  int64_t writtenSlots() const {
    return (std::ssize(values) - std::ranges::count(values, kNan)) / std::ssize(at(0));
  }

  mpk_model_options options() const {
    mpk_model_options binding{};
    binding.caches = tensors.data();
    binding.cache_count = tensors.size();
    return binding;
  }

private:
  int64_t offsetOf(int64_t index, int64_t slot, int64_t head) const {
    return index / 2 * layerSize + index % 2 * strides.at('V') + slot / pageSize * strides.at('P') +
           slot % pageSize * strides.at('T') + head * strides.at('H');
  }

  int64_t pageSize;
  int64_t layerSize;
  std::map<char, int64_t> strides;
  std::vector<uint16_t> values;
  std::vector<mpk_tensor> tensors;
};

struct Sequence {
  std::vector<int32_t> tokens;
  std::vector<int32_t> pages = {};
  std::vector<float> logits = {};
  std::vector<int64_t> slots = {};
};

/// Each sequence takes the next `rows` of its tokens, with padding between and after them.
void advance(const mpkc::Model &model, const Layout &layout, std::vector<Sequence> &sequences,
             std::vector<size_t> rows) {
  Batch batch(layout.pageSize, 300 / layout.pageSize + 1, kVocabulary);
  std::vector<int32_t> flat;
  std::vector<int32_t> starts = {0};
  for (size_t i = 0; i < sequences.size(); ++i) {
    const Sequence &sequence = sequences[i];
    size_t done = sequence.slots.size();
    rows[i] = std::min(rows[i], sequence.tokens.size() - done);
    batch.add(std::span(sequence.tokens).subspan(done, rows[i]), int64_t(done), sequence.pages);
    batch.pad();
    flat.insert(flat.end(), sequence.pages.begin(), sequence.pages.end());
    starts.push_back(static_cast<int32_t>(flat.size()));
  }
  batch.pad();
  --batch.queryStarts.back();
  batch.slots.back() = 0;

  mpk_step step = batch.step();
  if (layout.isRagged) {
    step.block_table = batch.keep(tensorOf(flat));
    step.block_table_starts = batch.keep(tensorOf(starts));
  }
  model.step(step);
  model.wait();
  size_t output = 0;
  for (size_t i = 0; i < sequences.size(); ++i)
    for (size_t row = 0; row < rows[i]; ++row, ++output) {
      auto logits = std::span(batch.logits).subspan(output * kVocabulary, kVocabulary);
      EXPECT_EQ(batch.chosen[output], std::ranges::max_element(logits) - logits.begin());
      sequences[i].logits.insert(sequences[i].logits.end(), logits.begin(), logits.end());
      sequences[i].slots.push_back(batch.slots[batch.outputRows[output]]);
    }
}

mpkc::Module withPages(int64_t pageSize) {
  mpk_compile_options options{};
  options.page_size = pageSize;
  return llama().compile(options);
}

/// The reference's sequence, one that passes attention's first run, and one that ends early.
std::vector<Sequence> someSequences(int64_t pageSize, int64_t pages, uint64_t seed) {
  std::vector<Sequence> sequences = {{llama().sequence}, {std::vector<int32_t>(262)}, {{9, 8, 7}}};
  std::iota(sequences[1].tokens.begin() + 6, sequences[1].tokens.end(), 0);
  // Page 0 is left out, as SGLang and vLLM leave it.
  std::vector<int32_t> pool(pages - 1);
  std::iota(pool.begin(), pool.end(), 1);
  std::ranges::shuffle(pool, std::mt19937_64(seed));
  for (Sequence &sequence : sequences)
    for (; std::ssize(sequence.pages) * pageSize < std::ssize(sequence.tokens); pool.pop_back())
      sequence.pages.push_back(pool.back());
  return sequences;
}

/// Each sequence in steps of its own.
struct Alone {
  static constexpr Layout kLayout = {"alone", "VPTH", 16, false};

  Cache cache{kLayout, 24};
  std::vector<Sequence> sequences = someSequences(16, 24, 0);

  Alone() {
    mpkc::Model model = llama().bind(withPages(16), cache.options(), /*isChecked=*/false);
    for (Sequence &sequence : sequences) {
      std::vector<Sequence> one = {sequence};
      while (one[0].slots.size() < sequence.tokens.size())
        advance(model, kLayout, one, {60});
      sequence = one[0];
    }
  }
};

using Layouts = testing::TestWithParam<Layout>;

TEST_P(Layouts, GiveEachSequenceItsOwnBitsAndWriteOnlyItsSlots) {
  static const Alone alone;
  const Layout &layout = GetParam();
  int64_t pages = 300 / layout.pageSize + 5;
  Cache cache(layout, pages);
  mpkc::Model model = llama().bind(withPages(layout.pageSize), cache.options());
  std::vector<Sequence> sequences = someSequences(layout.pageSize, pages, layout.pageSize);
  for (const std::vector<size_t> &rows : std::vector<std::vector<size_t>>{
           {11, 47, 2}, {1, 58, 1}, {4, 56, 0}, {7, 53, 0}, {0, 41, 0}, {1, 1, 0}, {2, 6, 0}})
    advance(model, layout, sequences, rows);

  EXPECT_TRUE(llama().matches(sequences[0].logits));
  int64_t written = 0;
  for (size_t i = 0; i < sequences.size(); ++i) {
    EXPECT_TRUE(sequences[i].logits == alone.sequences[i].logits) << i;
    for (size_t row = 0; row < sequences[i].tokens.size(); ++row, ++written)
      ASSERT_EQ(cache.at(sequences[i].slots.at(row)),
                alone.cache.at(alone.sequences[i].slots[row]));
  }
  EXPECT_EQ(cache.writtenSlots(), written);
}

INSTANTIATE_TEST_SUITE_P(Engines, Layouts,
                         testing::Values(Layout{"vllm_nhd", "VPTH", 16, false},
                                         Layout{"vllm_hnd", "VPHT", 256, false},
                                         Layout{"flashinfer_nhd", "PVTH", 256, true},
                                         Layout{"flashinfer_hnd", "PVHT", 16, true},
                                         Layout{"sglang", "VPTH", 1, false}),
                         testing::PrintToStringParamName());

/// The logits of each sequence's last row, from steps of prompts with up to `chunk` rows of each.
std::vector<float> lastLogits(const mpkc::Model &model, const Layout &layout,
                              const std::vector<Sequence> &sequences, size_t chunk) {
  std::vector<float> logits(sequences.size() * kVocabulary);
  for (size_t done = 0;; done += chunk) {
    Batch batch(layout.pageSize, 300 / layout.pageSize + 1, kVocabulary);
    batch.isPrompt = true;
    std::vector<size_t> running;
    std::vector<int64_t> lastRows;
    for (size_t i = 0; i < sequences.size(); ++i) {
      std::span<const int32_t> tokens = sequences[i].tokens;
      if (done >= tokens.size())
        continue;
      batch.add(tokens.subspan(done, std::min(chunk, tokens.size() - done)), int64_t(done),
                sequences[i].pages);
      running.push_back(i);
      lastRows.push_back(batch.outputRows.back());
      batch.pad();
    }
    if (running.empty())
      return logits;
    batch.outputRows = lastRows;
    batch.runOn(model);
    for (size_t output = 0; output < running.size(); ++output)
      std::copy_n(&batch.logits[output * kVocabulary], kVocabulary,
                  &logits[running[output] * kVocabulary]);
  }
}

TEST_P(Layouts, TakeLongPromptsTogetherWithTheBitsOfEachAlone) {
  const Layout &layout = GetParam();
  int64_t pages = 300 / layout.pageSize + 5;
  std::vector<Sequence> sequences = someSequences(layout.pageSize, pages, layout.pageSize);
  Cache cache(layout, pages);
  mpkc::Model model = llama().bind(withPages(layout.pageSize), cache.options());
  std::vector<float> together = lastLogits(model, layout, sequences, 300);

  Cache otherCache(layout, pages);
  mpkc::Model other = llama().bind(withPages(layout.pageSize), otherCache.options(), false);
  std::vector<float> alone;
  int64_t rows = 0;
  for (const Sequence &sequence : sequences) {
    std::ranges::copy(lastLogits(other, layout, {sequence}, 100), std::back_inserter(alone));
    rows += std::ssize(sequence.tokens);
  }
  EXPECT_TRUE(together == alone);
  EXPECT_EQ(cache.writtenSlots(), rows);
  std::vector<float> graph =
      logitsOf(llama().bind(withPages(layout.pageSize), {}, false), llama().sequence, kVocabulary);
  EXPECT_TRUE(llama().matches(graph));
  EXPECT_TRUE(std::ranges::equal(std::span(together).first(kVocabulary),
                                 std::span(graph).last(kVocabulary)));
}

TEST(Step, TakesAPageMoreThan4GiBIntoTheCache) {
  constexpr int64_t kPageBytes = 16 * kHeads * kHeadSize * 2;
  constexpr int32_t kPages = (int64_t(5) << 30) / kPageBytes;
  mpkc::Device device = virtualGpu(false);
  std::vector<mpk_tensor> caches = withPages(16).tensors(MPK_CACHES);
  for (mpk_tensor &cache : caches) {
    cache.shape[0] = kPages;
    cache.data = device.allocate(kPages * kPageBytes);
  }
  mpk_model_options binding{};
  binding.caches = caches.data();
  binding.cache_count = caches.size();
  mpkc::Model model = llama().bind(withPages(16), binding, false);

  // Their offsets are the same in 32 bits.
  std::vector<Sequence> sequences = {{llama().sequence, {1, 1 + (int64_t(1) << 32) / kPageBytes}}};
  advance(model, Alone::kLayout, sequences, {20});
  advance(model, Alone::kLayout, sequences, {20});
  EXPECT_TRUE(llama().matches(sequences[0].logits));
}

TEST(Step, NeedsOnlyLengthsAndGivesTheLastRowOfEachSequence) {
  mpkc::Model model = llama().bind(withPages(16));
  Batch batch(16, 1, kVocabulary);
  batch.add(llama().prompt, 0, std::vector{2});
  batch.add(std::vector{5, 6}, 0, std::vector{0});
  batch.runOn(model);
  std::vector<int64_t> expected = {batch.chosen[llama().prompt.size() - 1], batch.chosen.back()};
  EXPECT_EQ(expected[0], llama().tokens[0]);

  std::vector<int32_t> tokens(2);
  mpk_step step = batch.step();
  step.positions = step.slot_mapping = step.output_rows = step.logits = nullptr;
  step.tokens = batch.keep(tensorOf(tokens));
  model.step(step);
  model.wait();
  EXPECT_THAT(tokens, testing::ElementsAreArray(expected));
}

TEST(Step, OfPaddingAloneDoesNothing) {
  Cache cache(Alone::kLayout, 2);
  mpkc::Model model = llama().bind(withPages(16), cache.options());
  Batch batch(16, 1, kVocabulary);
  batch.add({}, 0, {});
  batch.pad();
  batch.outputRows = {0};
  batch.runOn(model);
  EXPECT_EQ(cache.writtenSlots(), 0);
}

TEST(Step, SequencesMayShareAPrefix) {
  mpkc::Model model = llama().bind(withPages(16));
  std::span<const int32_t> all = llama().sequence;
  Batch prefix(16, 2, kVocabulary);
  prefix.add(all.first(16), 0, std::vector{3});
  std::vector<float> logits = prefix.runOn(model);
  Batch both(16, 2, kVocabulary);
  both.add(std::vector{1, 2}, 16, std::vector{3, 0});
  both.add(all.subspan(16), 16, std::vector{3, 1});
  both.runOn(model);
  logits.insert(logits.end(), both.logits.begin() + 2 * kVocabulary, both.logits.end());
  EXPECT_TRUE(llama().matches(logits));
}

TEST(Graph, BindsInputsAndOutputsByName) {
  constexpr int64_t kPitch = kVocabulary + 3;
  mpkc::Model model = llama().bind(withPages(16));
  std::vector<float> dense = logitsOf(model, llama().sequence, kVocabulary);
  EXPECT_TRUE(llama().matches(dense));

  std::vector<int64_t> ids(llama().prompt.begin(), llama().prompt.end());
  std::vector<int32_t> chosen(ids.size());
  std::vector<float> padded(ids.size() * kPitch, 7);
  mpk_tensor logits = tensorOf(padded, {std::ssize(ids), kVocabulary}, "logits");
  logits.strides[0] = kPitch;
  logits.strides[1] = 1;
  model.run({logits, tensorOf(chosen, {}, "token"), tensorOf(ids, {}, "tokens")});
  model.wait();
  EXPECT_EQ(chosen.back(), llama().tokens[0]);
  for (size_t at = 0; at < padded.size(); ++at)
    ASSERT_EQ(padded[at],
              at % kPitch < kVocabulary ? dense[at / kPitch * kVocabulary + at % kPitch] : 7);
}

} // namespace

} // namespace mpk::test
