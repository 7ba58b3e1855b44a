#include "models/Quantization.h"

#include "models/ModulePattern.h"
#include "models/Names.h"
#include "test/support/TestSupport.h"

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>
#include <set>

namespace fs = std::filesystem;

namespace mpk::models {
namespace {

using quant::Code;
using test::refusal;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

const std::string kDown = "model.layers.0.mlp.down_proj";

Quantization parse(const std::string &settings) {
  return Quantization(Config(
      JsonValue::parse(R"({"quantization_config": )" + settings + "}", "config.json"), "{}"));
}

/// `others` are further members, each after a comma.
std::string method(const std::string &name, const std::string &others = "") {
  return R"({"quant_method": ")" + name + '"' + others + "}";
}

std::string gptq(const std::string &others = "") {
  return method("gptq", R"(, "bits": 4)" + others);
}

std::string compressed(const std::string &weights, const std::string &others = "") {
  return method("compressed-tensors",
                R"(, "config_groups": {"all": {"targets": ["Linear"], "weights": {)" + weights +
                    "}}}" + others);
}

fs::path folderOf(const std::string &name) {
  return test::sourcePath("test/data/quantized") / name;
}

std::optional<Quantization::Matrix> findAlone(const std::string &settings,
                                              const std::string &module = kDown) {
  return parse(settings).find(module, 256, 512, nullptr);
}

Quantization::Matrix findIn(const std::string &name, const std::string &settings, int64_t rows,
                            int64_t depth) {
  WeightStore store = WeightStore::open(folderOf(name));
  return parse(settings).find(kDown, rows, depth, &store).value();
}

/// The rows and the depth of a module of the tiny checkpoints. Empty unless it is a linear one.
std::optional<std::pair<int64_t, int64_t>> sizeOf(const std::string &module, const Config &config) {
  int64_t hidden = config.size("hidden_size");
  int64_t wide = config.size("moe_intermediate_size", config.size("intermediate_size"));
  int64_t queries = config.size("num_attention_heads") * config.size("head_dim");
  int64_t keys = config.size("num_key_value_heads") * config.size("head_dim");
  const std::map<std::string, std::pair<int64_t, int64_t>> sizes = {
      {"q_proj", {queries, hidden}},
      {"k_proj", {keys, hidden}},
      {"v_proj", {keys, hidden}},
      {"qkv_proj", {queries + 2 * keys, hidden}},
      {"o_proj", {hidden, queries}},
      {"gate_proj", {wide, hidden}},
      {"up_proj", {wide, hidden}},
      {"gate_up_proj", {2 * wide, hidden}},
      {"down_proj", {hidden, wide}},
      {"gate", {4, hidden}},
      {"lm_head", {config.size("vocab_size"), hidden}}};
  auto found = sizes.find(module.substr(module.rfind('.') + 1));
  return found == sizes.end() ? std::nullopt : std::optional(found->second);
}

void expectEveryTensorExplained(const fs::path &folder) {
  Config config(JsonValue::load(folder / "config.json"), "{}");
  Quantization quantization(config);
  WeightStore store = WeightStore::open(folder);
  int quantized = 0;
  for (const auto &[name, tensor] : store.tensors()) {
    SCOPED_TRACE(name);
    std::string module = name.substr(0, name.rfind('.'));
    auto size = sizeOf(module, config);
    if (!size)
      continue;
    auto stored = quantization.find(module, size->first, size->second, &store);
    auto predicted = quantization.find(module, size->first, size->second, nullptr);
    ASSERT_EQ(stored.has_value(), predicted.has_value());
    if (!stored) {
      EXPECT_TRUE(tensor.type && isReal(*tensor.type));
      continue;
    }
    ++quantized;
    ASSERT_EQ(stored->format, predicted->format);
    std::set<std::string> known(stored->unneeded.begin(), stored->unneeded.end());
    for (size_t index = 0; index < stored->tensors.size(); ++index) {
      const Quantization::Tensor &part = stored->tensors[index];
      EXPECT_EQ(part.name, predicted->tensors[index].name);
      EXPECT_EQ(part.type, store.find(part.name)->type);
      EXPECT_EQ(part.shape, store.find(part.name)->shape);
      known.insert(part.name);
    }
    bool isRealBias = name.ends_with(".bias") && config.at("model_type").string() == "qwen2";
    EXPECT_NE(known.contains(name) || checkpointManifest().isLeftover(name), isRealBias);
  }
  EXPECT_GT(quantized, 0);
}

TEST(QuantizationTest, TheConfigAloneAgreesWithTheTensorsOfEachPackage) {
  int count = 0;
  for (const fs::path &folder : fs::directory_iterator(folderOf(""))) {
    SCOPED_TRACE(folder);
    expectEveryTensorExplained(folder);
    ++count;
  }
  EXPECT_GE(count, 10);
}

TEST(QuantizationTest, WithoutSettingsNothingIsQuantised) { EXPECT_FALSE(findAlone("null")); }

TEST(QuantizationTest, TheTensorsOutrankTheLists) {
  WeightStore store = WeightStore::open(folderOf("gptq-int8-head-qwen3"));
  Quantization quantization = parse(method("gptq", R"(, "bits": 8, "group_size": 32)"));
  EXPECT_FALSE(quantization.find("lm_head", 96, 64, nullptr));
  EXPECT_TRUE(quantization.find("lm_head", 96, 64, &store));

  store = WeightStore::open(test::sourcePath("test/data/checkpoints/llama"));
  EXPECT_FALSE(quantization.find(kDown, 64, 128, &store));
}

TEST(QuantizationTest, ShuffledGroupsAreFollowedWhateverTheConfigSays) {
  auto matrix = findIn("gptq-act-order-qwen2", gptq(R"(, "group_size": 64)"), 96, 160);
  EXPECT_TRUE(matrix.format.isReordered);
  EXPECT_EQ(matrix.tensors.back().name, kDown + ".g_idx");
  EXPECT_THAT(matrix.unneeded, Not(Contains(kDown + ".g_idx")));
}

TEST(QuantizationTest, ActivationOrderMattersOnlyBetweenGroupsThatMove) {
  auto isReordered = [](const std::string &others) {
    return findAlone(gptq(R"(, "desc_act": true)" + others))->format.isReordered;
  };
  EXPECT_TRUE(isReordered(""));
  EXPECT_FALSE(isReordered(R"(, "static_groups": true)"));
  EXPECT_FALSE(isReordered(R"(, "group_size": -1)"));
}

TEST(QuantizationTest, ReadsGptqSettingsForSingleModules) {
  std::string settings = gptq(R"(, "dynamic": {"+:.*\\.\\d\\.mlp": {"bits": 8, "group_size": 64},
                                               "-:.*up_proj": {}})");
  EXPECT_EQ(findAlone(settings)->format.code, Code::Int8);
  EXPECT_EQ(findAlone(settings)->format.group, 64);
  EXPECT_EQ(findAlone(settings, "model.layers.10.mlp.down_proj")->format.code, Code::Int4);
  EXPECT_FALSE(findAlone(settings, "model.layers.0.mlp.up_proj"));
}

TEST(QuantizationTest, EachMethodSpellsItsExceptionsItsOwnWay) {
  const std::string leaveDownAlone[] = {
      gptq(R"(, "modules_in_block_to_quantize": [["mlp.up_proj"]])"),
      method("awq", R"(, "version": "GEMM", "modules_to_not_convert": ["down"])"),
      method("fp8", R"(, "modules_to_not_convert": ["down_proj"])"),
      method("fp8", R"(, "ignored_layers": ["model.layers.0"])"),
      method("fbgemm_fp8", R"(, "modules_to_not_convert": ["model.layers.*.mlp.down_proj"])"),
      compressed(R"("type": "float")", R"(, "ignore": ["re:.*down"])"),
      compressed(R"("type": "float")", R"(, "ignore": ["up_proj", ")" + kDown + R"("])"),
  };
  for (const std::string &settings : leaveDownAlone) {
    SCOPED_TRACE(settings);
    EXPECT_FALSE(findAlone(settings));
    EXPECT_FALSE(findAlone(settings, "model.layers.1.mlp.gate"));
    EXPECT_TRUE(findAlone(settings, "model.layers.1.mlp.up_proj"));
  }
  EXPECT_TRUE(
      findAlone(method("fp8", R"(, "modules_to_not_convert": ["model.layers.0.mlp.down"])")));
}

TEST(QuantizationTest, ReadsEachKindOfFp8Scale) {
  auto expectScales = [](const std::string &settings, const std::string &name, const Shape &shape) {
    Quantization::Tensor scales = findAlone(settings)->tensors.at(1);
    EXPECT_EQ(scales.name, kDown + "." + name) << settings;
    EXPECT_EQ(scales.shape, shape) << settings;
  };
  expectScales(method("fp8", R"(, "weight_block_size": [128, 64])"), "weight_scale_inv", {2, 8});
  expectScales(method("fp8", R"(, "weight_block_size": null)"), "weight_scale_inv", {1, 1});
  expectScales(method("fp8"), "weight_scale", {1, 1});
  expectScales(method("fbgemm_fp8"), "weight_scale", {256, 1});
  expectScales(compressed(R"("type": "float", "strategy": "block", "block_structure": [64, 128])"),
               "weight_scale", {4, 4});
}

TEST(QuantizationTest, Fp8WithoutABlockSizeGoesByItsScales) {
  EXPECT_EQ(findIn("fp8-block-qwen3", method("fp8"), 136, 132).format.groupRows, 128);
  EXPECT_EQ(findIn("fp8-tensor-qwen2", method("fp8"), 48, 80).format.groupRows, 48);
  EXPECT_THAT(findIn("fp8-channel-llama", method("fbgemm_fp8"), 52, 100).tensors[1].shape,
              ElementsAre(52, 1));
}

TEST(QuantizationTest, ANamedTargetOutranksTheClass) {
  std::string settings = method("compressed-tensors", R"(, "config_groups": {
      "a": {"targets": ["Linear"], "weights": {"type": "float", "strategy": "tensor"}},
      "b": {"targets": ["re:.*down"], "weights": {"type": "float", "strategy": "channel"}}})");
  EXPECT_EQ(findAlone(settings)->format.groupRows, 1);
  EXPECT_EQ(findAlone(settings, "model.layers.0.mlp.up_proj")->format.groupRows, 256);
}

TEST(QuantizationTest, RefusesSettingsByTheirKeys) {
  const std::string real = R"("type": "float")";
  const std::pair<std::string, std::string> cases[] = {
      {R"({"load_in_4bit": true})", "expected an object with a quant_method"},
      {method("bitsandbytes"), "quant_method: \"bitsandbytes\" is not supported; expected gptq or"},
      {method("gptq", R"(, "bits": 3)"), "bits: 3 is not supported; expected 4 or 8"},
      {gptq(R"(, "group_size": 16)"), "group_size: 16 is not supported; expected a multiple of 32"},
      {gptq(R"(, "group_size": 0)"), "group_size: 0"},
      {gptq(R"(, "checkpoint_format": "marlin")"), "checkpoint_format: \"marlin\""},
      {gptq(R"(, "format": "gptq_p")"), "format: \"gptq_p\""},
      {gptq(R"(, "is_marlin_format": true)"), "is_marlin_format: true"},
      {gptq(R"(, "pack_dtype": "int16")"), "pack_dtype: \"int16\""},
      {gptq(R"(, "rotation": "hadamard")"), "rotation: \"hadamard\""},
      {gptq(R"(, "dynamic": {"x": {"bits": 2}})"), "dynamic.x.bits: 2"},
      {method("awq", R"(, "version": "gemv")"),
       "version: \"gemv\" is not supported; expected gemm"},
      {method("awq", R"(, "bits": 8)"), "bits: 8 is not supported; expected 4."},
      {method("awq", R"(, "backend": "llm-awq")"), "backend: \"llm-awq\""},
      {method("fp8", R"(, "fmt": "e5m2")"), "fmt: \"e5m2\""},
      {method("fp8", R"(, "weight_block_size": [128])"), "weight_block_size: [128]"},
      {method("fp8", R"(, "weight_block_size": [16, 16])"), "weight_block_size[1]: 16"},
      {method("fp8", R"(, "weight_scale_semantics": "inverse")"), "weight_scale_semantics: "},
      {method("fp8", R"(, "kv_cache_scheme": "static")"), "kv_cache_scheme: \"static\""},
      {compressed(real, R"(, "format": "pack-quantized")"), "format: \"pack-quantized\""},
      {compressed(real, R"(, "kv_cache_scheme": {"num_bits": 8})"), "kv_cache_scheme: "},
      {compressed(real, R"(, "transform_config": {"u": 1})"), "transform_config: "},
      {compressed(real, R"(, "sparsity_config": {"format": "sparse-bitmask"})"), "expected dense"},
      {compressed(R"("type": "int")"), "weights.type: \"int\""},
      {compressed(real + R"(, "num_bits": 4)"), "weights.num_bits: 4"},
      {compressed(real + R"(, "symmetric": false)"), "weights.symmetric: false"},
      {compressed(real + R"(, "strategy": "tensor_group")"), "weights.strategy: "},
      {method("compressed-tensors", R"(, "config_groups": {})"), "config_groups: {}"},
  };
  for (const auto &[settings, message] : cases)
    EXPECT_THAT(refusal([&] { parse(settings); }),
                AllOf(HasSubstr("config.json: quantization_config"), HasSubstr(message),
                      HasSubstr("export the model to ONNX")));
  EXPECT_THAT(refusal([&] { parse(compressed(real, R"(, "ignore": ["re:("])")); }),
              HasSubstr("ignore[0]: cannot read the regular expression"));
}

// The expected answers are those of Python's re.match.
TEST(QuantizationTest, ReadsRegularExpressionsAsPythonDoes) {
  JsonValue place = JsonValue::parse("{}", "config.json");
  auto matches = [&](const char *pattern) {
    return readRegex(pattern, place)("model.layers.12.mlp.gate");
  };
  for (const char *pattern : {R"(.*mlp\.gate$)", "(?i)MODEL", "m{,2}o", "(?P<a>l|m).*(?P=a)",
                              R"(\w++\.)", "[m[]", R"(.*(?<!up_)gate\Z)"})
    EXPECT_TRUE(matches(pattern)) << pattern;
  for (const char *pattern : {"layers", ".*+e", R"(\w{1,9}+l)", "(?i:M)O"})
    EXPECT_FALSE(matches(pattern)) << pattern;
  for (const char *pattern : {"*mlp", "(?P<a>m)(?P>a)", "(*FAIL)"})
    EXPECT_THAT(refusal([&] { matches(pattern); }), HasSubstr("Python's syntax")) << pattern;
  EXPECT_THAT(refusal([&] { matches(R"((.*.*)*\d\d\d)"); }), HasSubstr("more than 100000 steps"));
}

TEST(QuantizationTest, RefusesTensorsThatBelongToAnotherConfig) {
  EXPECT_THAT(refusal([] { findIn("gptq-int4-llama", gptq(R"(, "group_size": 64)"), 64, 160); }),
              HasSubstr("down_proj.scales\" has shape [5, 64]; expected [3, 64]"));
  EXPECT_THAT(refusal([] { findIn("gptq-int4-llama", method("awq"), 64, 160); }),
              HasSubstr("down_proj.qweight\" has shape [20, 64]; expected [160, 8]"));
  EXPECT_THAT(refusal([] { findIn("fp8-block-qwen3", method("fbgemm_fp8"), 136, 132); }),
              HasSubstr("down_proj.weight_scale\" is missing"));
}

} // namespace
} // namespace mpk::models
