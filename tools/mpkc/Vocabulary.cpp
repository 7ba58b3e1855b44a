#include "tools/mpkc/Vocabulary.h"

#include "runtime/artifact/StatedSettings.h"
#include "runtime/support/Error.h"
#include "runtime/support/Files.h"
#include "tools/mpkc/Console.h"

namespace fs = std::filesystem;

namespace mpk::cli {
namespace {

std::optional<std::vector<int32_t>> stopTokensIn(const JsonValue &config) {
  std::optional<JsonValue> entry = config.find("eos_token_id");
  if (std::optional<JsonValue> nested = config.find("model");
      !entry && nested && nested->isObject())
    entry = nested->find("eos_token_id");
  if (!entry)
    return std::nullopt;
  std::vector<int32_t> tokens;
  // Some configs write -1 for none, which no chosen token equals.
  for (const JsonValue &token : entry->isArray() ? entry->elements() : std::vector{*entry})
    tokens.push_back(static_cast<int32_t>(token.integer(-1, INT32_MAX)));
  return tokens;
}

} // namespace

std::optional<Tokenizer> findTokenizer(const Arguments &arguments, const Model &model,
                                       bool isNeeded) {
  if (arguments.tokenizer) {
    fs::path path = *arguments.tokenizer;
    return Tokenizer::load(fs::is_directory(path) ? path / "tokenizer.json" : path);
  }
  std::vector<fs::path> folders = foldersAround(*model.files().weights);
  fs::path path = folders.front() / "tokenizer.json";
  if (!isListed(path))
    path = folders.back() / "tokenizer.json";
  if (!isListed(path)) {
    if (isNeeded)
      throw BadInput(
          "a text prompt needs a tokenizer, and there is no {}; name one with --tokenizer, or "
          "give token ids",
          path.string());
    return std::nullopt;
  }
  try {
    return Tokenizer::load(path);
  } catch (const BadInput &error) {
    if (isNeeded)
      throw;
    say(fmt::format("printing ids, not text: {}", error.what()));
    return std::nullopt;
  }
}

std::vector<int32_t> findStopTokens(const Arguments &arguments, const Model &model) {
  std::vector<fs::path> folders = foldersAround(*model.files().weights);
  if (arguments.tokenizer)
    folders.push_back(folderOf(*arguments.tokenizer));
  for (const char *name : {"generation_config.json", "genai_config.json", "config.json"})
    for (const fs::path &folder : folders)
      if (isListed(folder / name))
        if (auto tokens = stopTokensIn(loadStatedSettings(folder / name)))
          return *tokens;
  return model.json() ? stopTokensIn(*model.json()).value_or(std::vector<int32_t>())
                      : std::vector<int32_t>();
}

} // namespace mpk::cli
