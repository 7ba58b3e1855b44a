#include "tools/tokenizer/Settings.h"

#include "support/Files.h"
#include "tools/tokenizer/Fields.h"

#include <algorithm>
#include <fmt/core.h>

namespace fs = std::filesystem;

namespace mpk {
namespace {

/// How a class applies the config's `add_prefix_space`.
enum class Prefix { Ignored, ByteLevel, SentencePiece };

struct TokenizerClass {
  std::string_view name;
  Prefix prefix = Prefix::Ignored;
  std::string_view specialTokens = "{}";
  bool keepsTemplate = true;
};

constexpr std::string_view kGpt2Tokens =
    R"({"bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>", "unk_token": "<|endoftext|>"})";
constexpr std::string_view kQwenTokens =
    R"({"eos_token": "<|endoftext|>", "unk_token": "<|endoftext|>", "pad_token": "<|endoftext|>"})";

/// The first stands for all that are not here.
constexpr TokenizerClass kClasses[] = {
    {""},
    {"CodeGenTokenizer", Prefix::ByteLevel, kGpt2Tokens},
    {"CodeLlamaTokenizer", Prefix::SentencePiece,
     R"({"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>",
         "additional_special_tokens": ["▁<PRE>", "▁<MID>", "▁<SUF>", "▁<EOT>", "<FILL_ME>"]})"},
    {"CohereTokenizer", Prefix::ByteLevel,
     R"({"bos_token": "<BOS_TOKEN>", "eos_token": "<|END_OF_TURN_TOKEN|>", "unk_token": "<UNK>",
         "sep_token": "<SEP>", "pad_token": "<PAD>", "cls_token": "<CLS>",
         "mask_token": "<MASK_TOKEN>"})"},
    {"GPT2Tokenizer", Prefix::ByteLevel, kGpt2Tokens},
    {"GPTNeoXTokenizer", Prefix::ByteLevel,
     R"({"bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>", "unk_token": "<|endoftext|>",
         "pad_token": "<|padding|>"})",
     /*keepsTemplate=*/false},
    {"GemmaTokenizer", Prefix::Ignored,
     R"({"bos_token": "<bos>", "eos_token": "<eos>", "unk_token": "<unk>", "pad_token": "<pad>",
         "mask_token": "<mask>"})"},
    {"LlamaTokenizer", Prefix::SentencePiece,
     R"({"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"})"},
    {"Qwen2Tokenizer", Prefix::ByteLevel, kQwenTokens},
    {"Qwen3_5Tokenizer", Prefix::ByteLevel, kQwenTokens},
    {"RobertaTokenizer", Prefix::ByteLevel,
     R"({"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>", "sep_token": "</s>",
         "pad_token": "<pad>", "cls_token": "<s>", "mask_token": "<mask>"})"},
};

struct ModelType {
  std::string_view name;
  std::string_view tokenizerClass;
  /// Whichever class the files name.
  bool insists = false;
};

constexpr ModelType kModelTypes[] = {
    {"gemma", "GemmaTokenizer"},
    {"gemma2", "GemmaTokenizer"},
    {"gemma3", "GemmaTokenizer"},
    {"gemma3_text", "GemmaTokenizer"},
    {"gpt2", "GPT2Tokenizer"},
    {"gpt_neox", "GPTNeoXTokenizer"},
    {"granite", "", true},
    {"ministral", "", true},
    {"mistral", "", true},
    {"mixtral", "", true},
    {"olmo2", "", true},
    {"olmo3", "", true},
    {"phi", "GPT2Tokenizer"},
    {"phi3", "", true},
    {"qwen2", "Qwen2Tokenizer", true},
    {"qwen2_moe", "Qwen2Tokenizer"},
    {"qwen3", "Qwen2Tokenizer"},
    {"qwen3_moe", "Qwen2Tokenizer"},
};

/// Python writes words that JSON lacks, as for a `model_max_length` without limit. No setting that
/// is read here can be one of them.
JsonValue loadFromPython(const fs::path &path) {
  std::string text = readFile(path);
  bool isQuoted = false;
  for (size_t at = 0; at < text.size(); ++at) {
    isQuoted ^= text[at] == '"';
    if (isQuoted)
      at += text[at] == '\\';
    else
      for (std::string_view word : {"Infinity", "NaN"})
        if (text.compare(at, word.size(), word) == 0)
          text.replace(at, word.size(), word.size(), '1');
  }
  return JsonValue::parse(text, path.string());
}

std::string textAt(const JsonValue &object, std::string_view key) {
  std::optional<JsonValue> value = object.find(key);
  return value ? value->string() : "";
}

bool isByteLevel(const JsonValue &file) {
  return std::ranges::any_of(
      stepsOf(file.find("pre_tokenizer"), "pretokenizers"),
      [](const JsonValue &step) { return step.at("type").string() == "ByteLevel"; });
}

const TokenizerClass &chooseClass(const JsonValue &file, const JsonValue &config,
                                  const JsonValue &model) {
  std::string name = textAt(config.find("tokenizer_class") ? config : model, "tokenizer_class");
  if (constexpr std::string_view kEnding = "Fast"; name.ends_with(kEnding))
    name.resize(name.size() - kEnding.size());
  const auto *type = std::ranges::find(kModelTypes, textAt(model, "model_type"), &ModelType::name);
  if (type != std::end(kModelTypes) && (name.empty() || type->insists))
    name = type->tokenizerClass;
  const auto *found = std::ranges::find(kClasses, name, &TokenizerClass::name);
  // Many byte-level tokenizers are published under Llama's name.
  bool applies =
      found != std::end(kClasses) && !(found->prefix == Prefix::SentencePiece && isByteLevel(file));
  return applies ? *found : kClasses[0];
}

JsonValue sentencePieceSteps(const JsonValue &config) {
  bool addsPrefix = readFlag(config, "add_prefix_space", true);
  const char *scheme = !addsPrefix ? "never" : readFlag(config, "legacy") ? "always" : "first";
  return JsonValue::parse(fmt::format(R"({{
    "pre_tokenizer": {{"type": "Metaspace", "replacement": "▁", "prepend_scheme": "{}",
                       "split": false}},
    "decoder": {{"type": "Sequence", "decoders": [
      {{"type": "Replace", "pattern": {{"String": "▁"}}, "content": " "}},
      {{"type": "ByteFallback"}}, {{"type": "Fuse"}},
      {{"type": "Strip", "content": " ", "start": {}, "stop": 0}}]}}}})",
                                      scheme, addsPrefix ? 1 : 0),
                          config.place());
}

} // namespace

Settings Settings::read(const JsonValue &file, const fs::path &path) {
  auto isBeside = [&](const char *name) {
    return path.filename() == "tokenizer.json" && isListed(path.parent_path() / name);
  };
  auto beside = [&](const char *name, bool matters) {
    return matters && isBeside(name) ? loadFromPython(path.parent_path() / name)
                                     : JsonValue::parse("{}", name);
  };
  JsonValue config = beside("tokenizer_config.json", true);
  if (std::optional<JsonValue> versions = config.find("fast_tokenizer_files"))
    versions->refuse("a choice among tokenizer files is not supported; name one with --tokenizer");
  const TokenizerClass &chosen =
      chooseClass(file, config, beside("config.json", isBeside("tokenizer_config.json")));
  bool isOlder = !config.find("added_tokens_decoder");
  Settings settings{
      .steps = chosen.prefix == Prefix::SentencePiece ? sentencePieceSteps(config) : file,
      .addedTokens = readDeclaredTokens({file, config, beside("special_tokens_map.json", isOlder),
                                         beside("added_tokens.json", isOlder),
                                         JsonValue::parse(chosen.specialTokens, config.place())}),
      .keepsTemplate = chosen.keepsTemplate,
      .splitsSpecialTokens = readFlag(config, "split_special_tokens")};
  if (chosen.prefix == Prefix::ByteLevel)
    settings.addsPrefixSpace = readFlag(config, "add_prefix_space");
  return settings;
}

} // namespace mpk
