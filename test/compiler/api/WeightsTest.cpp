// Borrowed weights, and the inputs and results that stand in for the embedding and the head.

#include "runtime/formats/WeightStore.h"
#include "support/Files.h"
#include "test/compiler/api/ApiRig.h"
#include "test/support/TestSupport.h"
#include "tools/mpkc/SelfTest.h"

#include <bit>
#include <cstring>
#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

namespace mpk::test {
namespace {

using testing::AllOf, testing::Gt, testing::HasSubstr, testing::Lt;

/// A checkpoint's bf16 tensors, in memory of the test's own.
struct Weights {
  struct Entry {
    std::vector<uint16_t> values;
    std::vector<int64_t> shape;
    std::vector<int64_t> strides = {};
    size_t first = 0;
  };

  explicit Weights(const Checkpoint &checkpoint) {
    WeightStore store = WeightStore::open(checkpoint.folder);
    for (const auto &[name, tensor] : store.tensors()) {
      Entry &entry = entries[name] = {std::vector<uint16_t>(tensor.bytes.size() / 2), tensor.shape};
      std::memcpy(entry.values.data(), tensor.bytes.data(), tensor.bytes.size());
    }
  }

  void fuse() {
    fuse("qkv_proj", {"q_proj", "k_proj", "v_proj"});
    fuse("gate_up_proj", {"gate_proj", "up_proj"});
  }

  void fuse(const std::string &whole, const std::vector<std::string> &parts) {
    for (const auto &[name, first] : std::map(entries)) {
      size_t at = name.find(parts[0]);
      if (at == std::string::npos)
        continue;
      auto renamed = [&](const std::string &other) {
        return std::string(name).replace(at, parts[0].size(), other);
      };
      Entry &fused = entries[renamed(whole)] = {{}, first.shape};
      fused.shape[0] = 0;
      for (const std::string &part : parts) {
        Entry piece = entries.extract(renamed(part)).mapped();
        fused.values.insert(fused.values.end(), piece.values.begin(), piece.values.end());
        fused.shape[0] += piece.shape[0];
      }
    }
  }

  /// Two bytes past an aligned address, and with columns in the place of rows.
  static void scramble(Entry &entry, bool transposes) {
    std::vector<uint16_t> dense = entry.values;
    entry.values.insert(entry.values.begin(), 0);
    entry.first = 1;
    if (entry.shape.size() == 1 || !transposes)
      return;
    entry.strides = {1, entry.shape[0]};
    for (size_t i = 0; i < dense.size(); ++i)
      entry.values[1 + i % entry.shape[1] * entry.shape[0] + i / entry.shape[1]] = dense[i];
  }

  mpk_model_options options() {
    tensors.clear();
    for (auto &[name, entry] : entries) {
      mpk_tensor &tensor = tensors.emplace_back(tensorOf(entry.values, entry.shape, name.c_str()));
      tensor.data = &entry.values[entry.first];
      std::ranges::copy(entry.strides, tensor.strides);
    }
    mpk_model_options binding{};
    binding.weights = tensors.data();
    binding.weight_count = tensors.size();
    return binding;
  }

  std::map<std::string, Entry> entries;
  std::vector<mpk_tensor> tensors;
};

std::vector<float> logitsWith(const Checkpoint &checkpoint, const mpkc::Module &module,
                              const mpk_model_options &options) {
  return logitsOf(checkpoint.bind(module, options), checkpoint.sequence, module.info().vocabulary);
}

TEST(Weights, FusedOnesGiveTheBitsOfCopiedOnes) {
  Checkpoint checkpoint("llama");
  mpkc::Module module = checkpoint.compile();
  Weights weights(checkpoint);
  weights.fuse();
  ASSERT_FALSE(weights.entries.contains("model.layers.0.self_attn.k_proj.weight"));
  std::vector<float> logits = logitsWith(checkpoint, module, weights.options());
  EXPECT_TRUE(checkpoint.matches(logits));
  EXPECT_TRUE(logits == logitsWith(checkpoint, module, {}));
}

TEST(Weights, StridedOnesMayBeUnalignedAndTransposed) {
  for (bool isFused : {false, true}) {
    Checkpoint checkpoint(isFused ? "qwen2-biases" : "qwen3-odd");
    mpk_compile_options options{};
    options.strided_weights = 1;
    mpkc::Module module = checkpoint.compile(options);
    Weights weights(checkpoint);
    if (isFused)
      weights.fuse();
    // Unfused, a gate and its weight then have different strides.
    for (auto &[name, entry] : weights.entries)
      Weights::scramble(entry, name.find(".up_proj") == std::string::npos);
    std::vector<float> logits = logitsWith(checkpoint, module, weights.options());
    EXPECT_TRUE(checkpoint.matches(logits)) << checkpoint.folder;
    EXPECT_TRUE(logits == logitsWith(checkpoint, module, {})) << checkpoint.folder;
  }
}

TEST(Weights, OneModuleServesTwoSetsAndAnUpdateShowsInTheNextStep) {
  Checkpoint checkpoint("llama");
  mpkc::Module module = checkpoint.compile();
  Weights weights(checkpoint);
  mpkc::Model copied = checkpoint.bind(module);
  mpkc::Model borrowing = checkpoint.bind(module, weights.options());
  std::vector<float> before = logitsOf(borrowing, checkpoint.prompt, 256);

  for (uint16_t &value : weights.entries.at("lm_head.weight").values)
    value ^= 0x8000;
  std::vector<float> after = logitsOf(borrowing, checkpoint.prompt, 256);
  std::ranges::transform(after, after.begin(), std::negate());
  EXPECT_TRUE(after == before);
  EXPECT_TRUE(logitsOf(copied, checkpoint.prompt, 256) == before);
}

TEST(Weights, ThoseThatAreNotGivenComeFromThePath) {
  Checkpoint checkpoint("llama");
  Weights weights(checkpoint);
  weights.entries.erase("model.norm.weight");
  mpk_model_options options = weights.options();
  EXPECT_THAT(badInput([&] { checkpoint.bind(checkpoint.compile(), options); }),
              HasSubstr("needs 'model.norm.weight'"));
  options.weights_path = checkpoint.folder.c_str();
  EXPECT_TRUE(checkpoint.matches(logitsWith(checkpoint, checkpoint.compile(), options)));
}

TEST(Weights, AreFoundByTheirOtherNames) {
  mpkc::Module module = Checkpoint("llama").compile();
  auto find = [&](const char *name) -> std::string {
    const char *found = "unset";
    EXPECT_EQ(mpk_module_find_weight(module.get(), name, &found), MPK_OK);
    return found ? found : "none";
  };
  for (const char *own : {"lm_head.weight", "model.layers.1.self_attn.qkv_proj.weight"})
    EXPECT_EQ(find(own), own);
  EXPECT_EQ(find("embed_out.weight"), "lm_head.weight");
  EXPECT_EQ(find("model.layers.2.self_attn.qkv_proj.weight"), "none");
}

TEST(Weights, AreRefusedByName) {
  Checkpoint checkpoint("llama");
  mpkc::Module module = checkpoint.compile();
  auto refusalOf = [&](const std::function<void(mpk_tensor &)> &change) {
    Weights weights(checkpoint);
    mpk_model_options options = weights.options();
    change(weights.tensors.front());
    return badInput([&] { checkpoint.bind(module, options); });
  };
  auto shift = [](int bytes) {
    return [=](mpk_tensor &head) { head.data = static_cast<char *>(head.data) + bytes; };
  };
  EXPECT_EQ(refusalOf([](mpk_tensor &head) { head.dtype = MPK_F16; }),
            "'lm_head.weight' is f16 [256, 64]; expected bf16 [256, 64]");
  EXPECT_THAT(refusalOf([](mpk_tensor &head) { head.shape[0] = 255; }), HasSubstr("[255, 64]"));
  EXPECT_THAT(refusalOf([](mpk_tensor &head) { head.data = nullptr; }), HasSubstr("null data"));
  EXPECT_THAT(refusalOf([](mpk_tensor &head) { head.name = nullptr; }), HasSubstr("no name"));
  EXPECT_THAT(refusalOf([](mpk_tensor &head) { head.name = "model.norm.weight"; }),
              HasSubstr("two weights"));
  EXPECT_THAT(refusalOf([](mpk_tensor &head) { head.strides[0] = -64; }),
              HasSubstr("stride of -64"));
  EXPECT_THAT(refusalOf(shift(1)), HasSubstr("not a multiple of its elements' 2 bytes"));
  EXPECT_THAT(refusalOf(shift(2)), HasSubstr("strided_weights"));
  EXPECT_THAT(refusalOf([](mpk_tensor &head) {
                head.strides[0] = 1;
                head.strides[1] = 256;
              }),
              HasSubstr("strided_weights"));
}

TEST(Weights, OfAnotherModelAreRefusedByALoadedModule) {
  Checkpoint checkpoint("llama");
  ScratchFolder folder;
  checkpoint.compile().save((folder / "llama.mpk").c_str());
  std::string bytes = readFile(folder / "llama.mpk");
  mpkc::Module module = mpkc::Module::load(bytes.data(), bytes.size());

  Weights weights(checkpoint);
  weights.entries["model.layers.2.input_layernorm.weight"] = weights.entries["model.norm.weight"];
  EXPECT_THAT(badInput([&] { checkpoint.bind(module, weights.options()); }),
              HasSubstr("would ignore the tensor \"model.layers.2.input_layernorm.weight\""));

  std::filesystem::copy(checkpoint.folder + "/model.safetensors", folder.path());
  auto config = nlohmann::json::parse(readFile(checkpoint.folder + "/config.json"));
  config.update({{"model_type", "mistral"}, {"sliding_window", 4}});
  writeFile(folder / "config.json", config.dump());
  mpk_model_options options{};
  options.weights_path = folder.path().c_str();
  EXPECT_THAT(badInput([&] { mpkc::Model(virtualGpu(), module, options); }), HasSubstr("window 4"));
}

TEST(Weights, RoundedOnesComeOnlyFromThePath) {
  Checkpoint checkpoint("llama");
  mpk_compile_options options{};
  options.quantize = "int3";
  EXPECT_THAT(badInput([&] { checkpoint.compile(options); }),
              testing::StartsWith("quantize is 'int3'"));
  options.quantize = "int8";
  mpkc::Module module = checkpoint.compile(options);
  // A byte for each weight and a sector for each row's scale, beside the table and five norms.
  EXPECT_EQ(module.info().weight_bytes, 1280 * (64 + 32) + 256 * (128 + 32) + (256 + 5) * 64 * 2);
  std::vector<float> logits = logitsWith(checkpoint, module, {});
  std::vector<float> dense = logitsWith(checkpoint, checkpoint.compile(), {});
  // Eight bits leave about 0.6% in each product, and there are nine in a row.
  EXPECT_THAT(cli::relativeError(logits, dense), AllOf(Gt(0.001), Lt(0.04)));

  Weights weights(checkpoint);
  weights.fuse();
  mpk_model_options binding = weights.options();
  binding.weights_path = checkpoint.folder.c_str();
  EXPECT_THAT(badInput([&] { checkpoint.bind(module, binding); }),
              HasSubstr("cannot be borrowed, since quantised"));

  std::erase_if(weights.entries, [&](const auto &entry) {
    return std::ranges::count(module.tensors(MPK_WEIGHTS), entry.first, &mpk_tensor::name) == 0;
  });
  EXPECT_EQ(weights.entries.size(), 6) << "the table and the norms";
  binding = weights.options();
  EXPECT_THAT(badInput([&] { checkpoint.bind(module, binding); }), HasSubstr("is quantised"));
  binding.weights_path = checkpoint.folder.c_str();
  EXPECT_TRUE(logitsWith(checkpoint, module, binding) == logits);
}

TEST(Embeddings, GiveTheBitsOfTheirTokens) {
  Checkpoint checkpoint("llama");
  mpkc::Model model = checkpoint.bind(checkpoint.compile());
  Batch batch(16, 1, 256);
  batch.add(std::vector{7}, 0, std::vector{1});
  batch.pad();
  batch.add(checkpoint.prompt, 0, std::vector{0});
  std::vector<float> expected = batch.runOn(model);

  Weights weights(checkpoint);
  std::vector<uint16_t> rows;
  for (int32_t token : batch.tokenIds)
    std::copy_n(&weights.entries.at("model.embed_tokens.weight").values[std::max(token, 0) * 64L],
                64, std::back_inserter(rows));
  mpk_step step = batch.step();
  step.token_ids = nullptr;
  step.embeddings = batch.keep(tensorOf(rows, {std::ssize(batch.tokenIds), 64}));
  model.step(step);
  model.wait();
  EXPECT_TRUE(batch.logits == expected);
}

TEST(HiddenStates, TimesTheHeadAreTheLogits) {
  Checkpoint checkpoint("llama");
  mpk_compile_options options{};
  options.hidden_states = 1;
  Weights weights(checkpoint);
  std::vector<uint16_t> head = weights.entries.extract("lm_head.weight").mapped().values;
  mpkc::Model model = checkpoint.bind(checkpoint.compile(options), weights.options());
  Batch batch(16, 2, 64);
  batch.add(checkpoint.sequence, 0, std::vector{1, 0});
  batch.outputRows.erase(batch.outputRows.begin(), batch.outputRows.begin() + 3);
  mpk_step step = batch.step();
  EXPECT_THAT(badInput([&] { model.step(step); }), HasSubstr("compiled for hidden states"));
  EXPECT_THAT(badInput([&] { mpkc::Engine engine(model); }), HasSubstr("chooses no tokens"));
  step.hidden_states = step.logits;
  step.logits = step.tokens = nullptr;
  model.step(step);
  model.wait();

  std::vector<float> logits(batch.outputRows.size() * 256);
  for (size_t at = 0; at < logits.size(); ++at)
    for (size_t depth = 0; depth < 64; ++depth)
      logits[at] += batch.logits[at / 256 * 64 + depth] *
                    std::bit_cast<float>(uint32_t(head[at % 256 * 64 + depth]) << 16);
  EXPECT_TRUE(checkpoint.matches(logits));
}

} // namespace

} // namespace mpk::test
