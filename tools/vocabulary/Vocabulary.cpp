#include "tools/vocabulary/Vocabulary.h"

#include "compiler/ModelFiles.h"
#include "runtime/artifact/StatedSettings.h"
#include "support/Error.h"
#include "support/Files.h"

namespace fs = std::filesystem;

namespace mpk {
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

fs::path folderOf(const fs::path &path) {
  if (fs::is_directory(path))
    return path;
  return path.has_parent_path() ? path.parent_path() : ".";
}

} // namespace

std::optional<Tokenizer> findTokenizer(const VocabularyFiles &files, bool isNeeded,
                                       const std::function<void(std::string_view)> &remark) {
  if (files.tokenizer) {
    fs::path path = *files.tokenizer;
    return Tokenizer::load(fs::is_directory(path) ? path / "tokenizer.json" : path);
  }
  std::vector<fs::path> folders = foldersAround(files.weights);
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
    remark(fmt::format("printing ids, not text: {}", error.what()));
    return std::nullopt;
  }
}

std::vector<int32_t> findStopTokens(const VocabularyFiles &files) {
  std::vector<fs::path> folders = foldersAround(files.weights);
  if (files.tokenizer)
    folders.push_back(folderOf(*files.tokenizer));
  for (const char *name : {"generation_config.json", "genai_config.json", "config.json"})
    for (const fs::path &folder : folders)
      if (isListed(folder / name))
        if (auto tokens = stopTokensIn(loadStatedSettings(folder / name)))
          return *tokens;
  if (formOf(files.definition, MappedFile(files.definition).bytes()) != FileForm::Json)
    return {};
  return stopTokensIn(JsonValue::load(files.definition)).value_or(std::vector<int32_t>());
}

} // namespace mpk
