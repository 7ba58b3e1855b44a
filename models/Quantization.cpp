#include "models/Quantization.h"

#include "runtime/quant/StoredMatrix.h"
#include "runtime/support/Error.h"

#include <algorithm>
#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <regex>

namespace mpk::models {
namespace {

using quant::Code;
using quant::StoredFormat;
using Scheme = StoredFormat::Scheme;

/// As a group or a block, more than any matrix has.
constexpr int64_t kWhole = 1 << 30;

/// Chooses modules by name. Each method has its own way of spelling that.
using Pattern = std::function<bool(const std::string &module)>;

struct Rule {
  Pattern matches;
  /// Without the matrix's size. Empty for a module that is left alone.
  std::optional<StoredFormat> format;
};

/// What the methods' settings come to.
struct Recipe {
  /// The first that matches a module decides.
  std::vector<Rule> rules = {};
  /// For the other modules.
  StoredFormat format = {};
  ElementType scaleType = ElementType::F16;
  /// The names that the scales may have, of which the first is usual.
  std::vector<std::string_view> scaleNames = {"scales"};
  /// The config leaves open whether fp8 has one scale or blocks.
  bool mayHaveBlocks = false;
};

[[noreturn]] void refuseSetting(const JsonValue &value, std::string_view expected) {
  value.refuse(fmt::format("{} is not supported; expected {}. Otherwise export the model to ONNX "
                           "and give mpkc the .onnx file",
                           value.excerpt(), expected));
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

/// Matches at the start of a name, as Python's re.match does.
Pattern readRegex(const std::string &text, const JsonValue &place) {
  // The library parses by recursion.
  constexpr size_t kMaxLength = 2000;
  if (text.size() > kMaxLength)
    place.refuse(fmt::format("expected a pattern of at most {} characters", kMaxLength));
  try {
    return [regex = std::regex(text)](const std::string &module) {
      return std::regex_search(module, regex, std::regex_constants::match_continuous);
    };
  } catch (const std::regex_error &) {
    place.refuse(fmt::format("cannot read the regular expression {}; expected ECMAScript's syntax",
                             quoteJson(text)));
  }
}

bool isHead(const std::string &module) { return module == "lm_head" || module == "embed_out"; }

bool isRouter(const std::string &module) {
  return module.ends_with(".gate") || module.ends_with(".shared_expert_gate");
}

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

Recipe readRecipe(const JsonValue &json, const Config &config) {
  if (!json.find("quant_method"))
    refuseSetting(json, "an object with a quant_method");
  std::string_view method =
      choose(json, "quant_method", {"gptq", "awq", "fp8", "fbgemm_fp8", "compressed-tensors"});
  refuseIfSet(json, {"kv_cache_scheme"});
  return method == "gptq"         ? readGptq(json)
         : method == "awq"        ? readAwq(json)
         : method == "fp8"        ? readFp8(json)
         : method == "fbgemm_fp8" ? readFbgemm(json)
                                  : readCompressedTensors(json, config);
}

/// A module's tensors in the store, if there is one.
struct Module {
  const std::string &name;
  const WeightStore *store;

  std::string nameOf(std::string_view part) const { return fmt::format("{}.{}", name, part); }
  const StoredTensor *find(std::string_view part) const {
    return store ? store->find(nameOf(part)) : nullptr;
  }
};

constexpr std::string_view kFp8TypeName = "F8_E4M3";

bool isStoredQuantized(const Module &module, const Recipe &recipe) {
  if (recipe.format.scheme != Scheme::Fp8)
    return module.find("qweight");
  const StoredTensor *weight = module.find("weight");
  return weight && weight->typeName.starts_with("F8");
}

/// Settles what the config leaves to the tensors. Returns the last parts of their names.
std::vector<std::string_view> chooseTensors(const Module &module, const Recipe &recipe,
                                            StoredFormat &format) {
  if (format.scheme == Scheme::Fp8) {
    auto stored = std::ranges::find_if(recipe.scaleNames,
                                       [&](std::string_view name) { return module.find(name); });
    std::string_view scales = stored == recipe.scaleNames.end() ? recipe.scaleNames[0] : *stored;
    if (recipe.mayHaveBlocks && scales == "weight_scale_inv" &&
        volumeOf(module.find(scales)->shape) > 1) {
      constexpr int64_t kDefaultBlock = 128;
      format.group = std::min(kDefaultBlock, format.depth);
      format.groupRows = std::min(kDefaultBlock, format.rows);
    }
    return {"weight", scales};
  }

  if (format.scheme != Scheme::Awq) {
    // GPTQ's own kernels follow g_idx whatever the config says.
    const StoredTensor *groups = module.find("g_idx");
    format.isReordered = (format.isReordered && format.groupCount() > 1) ||
                         (groups && !quant::hasContiguousGroups(*groups, format));
  }
  return {"qweight", "scales", "qzeros", "g_idx"};
}

std::vector<std::string> unneededNames(const Module &module, const StoredFormat &format) {
  std::vector<std::string> names;
  if (format.scheme == Scheme::Fp8) {
    for (std::string_view part :
         {"input_scale", "input_scale_ub", "input_zero_point", "output_scale", "activation_scale"})
      names.push_back(module.nameOf(part));
  } else if (format.scheme != Scheme::Awq) {
    if (!format.isReordered)
      names.push_back(module.nameOf("g_idx"));
    // Some GPTQ writers give every module a bias, of zeros if the model has none.
    const StoredTensor *bias = module.find("bias");
    if (bias && bias->bytes.find_first_not_of('\0') == std::string_view::npos)
      names.push_back(module.nameOf("bias"));
  }
  return names;
}

/// Replaces the usual type and shape by those in the store.
void readStored(const WeightStore &store, const StoredFormat &format, size_t index,
                Quantization::Tensor &tensor) {
  const StoredTensor *stored = store.find(tensor.name);
  if (!stored)
    throw BadInput(
        "{}: the tensor \"{}\" is missing; quantization_config needs it, with shape [{}]",
        store.origin().string(), tensor.name, fmt::join(tensor.shape, ", "));
  bool isFp8 = format.code == Code::Fp8 && index == 0;
  if (!stored->type || isFp8 != (stored->typeName == kFp8TypeName))
    throw BadInput("{}: the tensor \"{}\" has type {}; expected {}", stored->file.string(),
                   tensor.name, stored->typeName,
                   isFp8        ? kFp8TypeName
                   : index == 1 ? "BF16, F16 or F32"
                                : "I32");
  if (auto fault = format.faultOf(index, {*stored->type, stored->shape}))
    throw BadInput("{}: the tensor \"{}\" {} by quantization_config; use the config that belongs "
                   "to these weights",
                   stored->file.string(), tensor.name, *fault);
  tensor.type = *stored->type;
  tensor.shape = stored->shape;
}

} // namespace

struct Quantization::Settings : Recipe {};

Quantization::Quantization(const Config &config) {
  if (auto json = config.find("quantization_config"))
    settings = std::make_shared<Settings>(Settings{readRecipe(*json, config)});
}

std::optional<Quantization::Matrix> Quantization::find(const std::string &module, int64_t rows,
                                                       int64_t depth,
                                                       const WeightStore *store) const {
  Module stored{module, store};
  if (!settings || (store ? !isStoredQuantized(stored, *settings) : isRouter(module)))
    return std::nullopt;
  auto rule = std::ranges::find_if(settings->rules, [&](const Rule &candidate) {
    return (candidate.format || !store) && candidate.matches(module);
  });
  std::optional<StoredFormat> format =
      rule == settings->rules.end() ? settings->format : rule->format;
  if (!format)
    return std::nullopt;

  format->rows = rows;
  format->depth = depth;
  format->group = std::min(format->group, depth);
  format->groupRows = std::min(format->groupRows, rows);
  std::vector<std::string_view> parts = chooseTensors(stored, *settings, *format);
  format->check();

  Matrix matrix{*format, {}, unneededNames(stored, *format)};
  for (const auto &[type, shape] : format->usualTensors(settings->scaleType)) {
    size_t index = matrix.tensors.size();
    matrix.tensors.push_back({stored.nameOf(parts[index]), type, shape});
    if (store)
      readStored(*store, *format, index, matrix.tensors.back());
  }
  return matrix;
}

} // namespace mpk::models
