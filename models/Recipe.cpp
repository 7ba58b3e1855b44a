#include "models/Recipe.h"

#include <algorithm>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace mpk::models {
namespace {

using quant::Code;
using quant::StoredFormat;
using Scheme = StoredFormat::Scheme;

/// As a group or a block, more than any matrix has.
constexpr int64_t kWhole = 1 << 30;
constexpr size_t kMaxValues = 1 << 16;

size_t countValues(const nlohmann::json &json) {
  size_t count = 1;
  if (json.is_structured())
    for (const nlohmann::json &inner : json)
      count += countValues(inner);
  return count;
}

[[noreturn]] void refuseSetting(const JsonValue &value, std::string_view expected) {
  refuseUnsupported(value,
                    fmt::format("{} is not supported; expected {}", value.excerpt(), expected));
}

bool flagOf(const JsonValue &json, std::string_view key) {
  return json.find(key) && json.at(key).boolean();
}

/// Returns the choice, which is the first if the key is absent. Case does not matter.
std::string_view choose(const JsonValue &json, std::string_view key,
                        const std::vector<std::string_view> &choices) {
  auto value = json.find(key);
  if (!value)
    return choices.front();
  auto isSame = [](unsigned char found, char lower) { return std::tolower(found) == lower; };
  for (std::string_view choice : choices)
    if (std::ranges::equal(value->string(), choice, isSame))
      return choice;
  refuseSetting(*value, fmt::to_string(fmt::join(choices, " or ")));
}

void refuseIfSet(const JsonValue &json, std::initializer_list<std::string_view> keys) {
  for (std::string_view key : keys)
    if (auto value = json.find(key); value && !value->raw().empty() && value->raw() != false)
      refuseSetting(*value, "the key to be absent");
}

std::vector<JsonValue> listOf(const JsonValue &json, std::string_view key) {
  return json.find(key) ? json.at(key).elements() : std::vector<JsonValue>();
}

Code readBits(const JsonValue &bits) {
  if (bits.raw() != 4 && bits.raw() != 8)
    refuseSetting(bits, "4 or 8");
  return bits.raw() == 4 ? Code::Int4 : Code::Int8;
}

int64_t readGroup(const JsonValue &size) {
  int64_t group = size.integer(-1, kWhole);
  if (group != -1 && (group == 0 || group % quant::kGroupUnit != 0))
    refuseSetting(size, fmt::format("a multiple of {}, or -1 for whole rows", quant::kGroupUnit));
  return group == -1 ? kWhole : group;
}

StoredFormat fp8Format(int64_t groupRows, int64_t group) {
  return {.scheme = Scheme::Fp8, .code = Code::Fp8, .group = group, .groupRows = groupRows};
}

StoredFormat readBlocks(const JsonValue &block) {
  std::vector<JsonValue> sides = block.elements();
  if (sides.size() != 2)
    refuseSetting(block, "[rows, columns]");
  return fp8Format(sides[0].integer(1, kWhole), readGroup(sides[1]));
}

bool isHead(const std::string &module) { return module == "lm_head" || module == "embed_out"; }

StoredFormat readIntegerFormat(const JsonValue &json, Scheme scheme) {
  constexpr int64_t kUsualGroup = 128;
  choose(json, "pack_dtype", {"int32"});
  // Symmetric checkpoints store their zero points too.
  return {.scheme = scheme,
          .code = json.find("bits") ? readBits(json.at("bits")) : Code::Int4,
          .group = json.find("group_size") ? readGroup(json.at("group_size")) : kUsualGroup,
          .hasZeros = true};
}

/// GPTQModel's settings for single modules. JSON objects have no order here, so exclusions go
/// first. A wrong choice among patterns that overlap shows in the tensors' shapes.
void readDynamicRules(const JsonValue &json, Recipe &recipe) {
  refuseIfSet(json, {"rotation", "adapter"});
  if (!json.find("dynamic"))
    return;
  for (const auto &[key, changes] : json.at("dynamic").members()) {
    Pattern matches =
        readRegex(key.substr(key.starts_with("-:") || key.starts_with("+:") ? 2 : 0), changes);
    if (key.starts_with("-:")) {
      recipe.rules.insert(recipe.rules.begin(), {matches, std::nullopt});
      continue;
    }
    refuseIfSet(changes, {"adapter"});
    StoredFormat format = recipe.format;
    if (auto bits = changes.find("bits"))
      format.code = readBits(*bits);
    if (auto group = changes.find("group_size"))
      format.group = readGroup(*group);
    if (changes.find("desc_act") && format.scheme != Scheme::Awq)
      format.isReordered = flagOf(changes, "desc_act");
    if (format.scheme == Scheme::Awq && format.code != Code::Int4)
      refuseSetting(changes.at("bits"), "4");
    recipe.rules.push_back({matches, format});
  }
}

Recipe readGptq(const JsonValue &json) {
  refuseIfSet(json, {"is_marlin_format"});
  std::string_view version = choose(
      json, json.find("checkpoint_format") ? "checkpoint_format" : "format", {"gptq", "gptq_v2"});
  Recipe recipe{.format =
                    readIntegerFormat(json, version == "gptq" ? Scheme::Gptq : Scheme::GptqV2)};
  recipe.format.code = readBits(json.at("bits"));
  // Static groups are made before the columns are sorted, so they stay contiguous.
  recipe.format.isReordered = flagOf(json, "desc_act") && !flagOf(json, "static_groups");
  if (!flagOf(json, "lm_head"))
    recipe.rules.push_back({isHead, std::nullopt});

  std::vector<std::string> chosen;
  for (const JsonValue &stage : listOf(json, "modules_in_block_to_quantize"))
    for (const JsonValue &name : stage.elements())
      chosen.push_back(name.string());
  auto isLeftOut = [chosen](const std::string &module) {
    return !isHead(module) &&
           std::ranges::none_of(chosen, [&](const auto &name) { return module.ends_with(name); });
  };
  if (!chosen.empty())
    recipe.rules.push_back({isLeftOut, std::nullopt});
  readDynamicRules(json, recipe);
  return recipe;
}

Recipe readAwq(const JsonValue &json) {
  for (std::string_view key : {"version", "format", "checkpoint_format"})
    choose(json, key, {"gemm"});
  if (auto backend = json.find("backend"); backend && backend->string() == "llm-awq")
    refuseSetting(*backend, "autoawq");
  if (auto bits = json.find("bits"); bits && bits->raw() != 4)
    refuseSetting(*bits, "4");
  Recipe recipe{.rules = {{isHead, std::nullopt}}, .format = readIntegerFormat(json, Scheme::Awq)};
  // AutoAWQ looks for any part of a name.
  for (const JsonValue &part : listOf(json, "modules_to_not_convert"))
    recipe.rules.push_back({[part = part.string()](const std::string &module) {
                              return module.find(part) != std::string::npos;
                            },
                            std::nullopt});
  readDynamicRules(json, recipe);
  return recipe;
}

/// transformers takes an entry as the end of a name, or as a pattern for a module or its parent.
std::vector<Rule> readFp8Exceptions(const JsonValue &json) {
  std::vector<Rule> rules = {{isHead, std::nullopt}};
  for (std::string_view key : {"modules_to_not_convert", "ignored_layers"})
    for (const JsonValue &entry : listOf(json, key)) {
      const std::string &text = entry.string();
      Pattern starts = readRegex("(?:" + text + (text.ends_with('.') ? ")" : ")(?=\\.|$)"), entry);
      rules.push_back({[text, starts](const std::string &module) {
                         return module.ends_with(text) || starts(module);
                       },
                       std::nullopt});
    }
  return rules;
}

Recipe readFp8(const JsonValue &json) {
  choose(json, "fmt", {"e4m3"});
  choose(json, "expert_dtype", {"fp8"});
  // GPTQModel's fp8 has the same tensors, but divides by its scales.
  refuseIfSet(json, {"weight_scale_semantics", "weight_scale_method"});
  // These are quantised embedding tables.
  refuseIfSet(json, {"modules_to_convert"});
  Recipe recipe{.rules = readFp8Exceptions(json),
                .format = fp8Format(kWhole, kWhole),
                .scaleType = ElementType::F32,
                .scaleNames = {"weight_scale_inv", "weight_scale"}};
  if (auto block = json.find("weight_block_size")) {
    recipe.format = readBlocks(*block);
  } else if (!json.raw().contains("weight_block_size")) {
    std::ranges::reverse(recipe.scaleNames);
    recipe.mayHaveBlocks = true;
  }
  return recipe;
}

Recipe readFbgemm(const JsonValue &json) {
  return {.rules = readFp8Exceptions(json),
          .format = fp8Format(1, kWhole),
          .scaleType = ElementType::F32,
          .scaleNames = {"weight_scale"}};
}

StoredFormat readCompressedWeights(const JsonValue &weights) {
  if (weights.at("type").string() != "float")
    refuseSetting(weights.at("type"), "float");
  if (auto bits = weights.find("num_bits"); bits && bits->raw() != 8)
    refuseSetting(*bits, "8");
  if (auto symmetric = weights.find("symmetric"); symmetric && !symmetric->boolean())
    refuseSetting(*symmetric, "true");
  refuseIfSet(weights, {"dynamic"});
  std::string_view strategy = choose(weights, "strategy", {"tensor", "channel", "block"});
  if (strategy == "block")
    return readBlocks(weights.at("block_structure"));
  return fp8Format(strategy == "channel" ? 1 : kWhole, kWhole);
}

Pattern readCompressedTarget(const JsonValue &target) {
  const std::string &text = target.string();
  if (text.starts_with("re:"))
    return readRegex(text.substr(3), target);
  return [text](const std::string &module) { return text == "Linear" || text == module; };
}

Recipe readCompressedTensors(const JsonValue &json, const Config &config) {
  auto checkFormat = [](const JsonValue &holder) {
    choose(holder, "format", {"float-quantized", "naive-quantized"});
  };
  checkFormat(json);
  refuseIfSet(json, {"transform_config", "moe_sparsity_config"});
  if (auto sparsity = json.find("sparsity_config"))
    choose(*sparsity, "format", {"dense"});

  // Scales have the model's type.
  auto dtype = config.find(config.find("dtype") ? "dtype" : "torch_dtype");
  Recipe recipe{.scaleType = dtype && dtype->raw() == "bfloat16"  ? ElementType::BF16
                             : dtype && dtype->raw() == "float16" ? ElementType::F16
                                                                  : ElementType::F32,
                .scaleNames = {"weight_scale"}};
  for (const JsonValue &target : listOf(json, "ignore"))
    recipe.rules.push_back({readCompressedTarget(target), std::nullopt});

  // A name outranks a pattern, and a pattern the class of all linear modules.
  std::multimap<int, Rule> ranked;
  for (const auto &[name, group] : json.at("config_groups").members()) {
    checkFormat(group);
    if (!group.find("weights"))
      continue;
    recipe.format = readCompressedWeights(group.at("weights"));
    for (const JsonValue &target : group.at("targets").elements())
      ranked.emplace(target.string() == "Linear" ? 2 : target.string().starts_with("re:"),
                     Rule{readCompressedTarget(target), recipe.format});
  }
  if (ranked.empty())
    refuseSetting(json.at("config_groups"), "a group with weights and targets");
  for (const auto &[rank, rule] : ranked)
    recipe.rules.push_back(rule);
  recipe.rules.push_back({[](const std::string &) { return true; }, std::nullopt});
  return recipe;
}

} // namespace

Recipe readRecipe(const JsonValue &json, const Config &config) {
  if (!json.find("quant_method"))
    refuseSetting(json, "an object with a quant_method");
  // Every module is tried against every rule.
  if (countValues(json.raw()) > kMaxValues)
    json.refuse(fmt::format("expected at most {} values", kMaxValues));
  std::string_view method =
      choose(json, "quant_method", {"gptq", "awq", "fp8", "fbgemm_fp8", "compressed-tensors"});
  refuseIfSet(json, {"kv_cache_scheme"});
  return method == "gptq"         ? readGptq(json)
         : method == "awq"        ? readAwq(json)
         : method == "fp8"        ? readFp8(json)
         : method == "fbgemm_fp8" ? readFbgemm(json)
                                  : readCompressedTensors(json, config);
}

} // namespace mpk::models
