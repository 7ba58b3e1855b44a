#include "tools/tokenizer/Tokenizer.h"

#include "runtime/support/Error.h"
#include "tools/tokenizer/AddedTokens.h"
#include "tools/tokenizer/ByteAlphabet.h"
#include "tools/tokenizer/BytePairModel.h"
#include "tools/tokenizer/Fields.h"
#include "tools/tokenizer/PreTokenizer.h"
#include "tools/tokenizer/Unicode.h"

#include <unordered_set>

namespace mpk {

using unicode::Character;

namespace {

constexpr std::string_view kReplacementCharacter = "\xEF\xBF\xBD";

/// The ids that go around those of the text.
struct Frame {
  std::vector<int32_t> before, after;
};

Frame readTemplate(const JsonValue &step) {
  Frame frame;
  int texts = 0;
  for (const JsonValue &piece : step.at("single").elements()) {
    if (std::optional<JsonValue> special = piece.find("SpecialToken")) {
      JsonValue ids = step.at("special_tokens").at(special->at("id").string()).at("ids");
      for (const JsonValue &id : ids.elements())
        (texts == 0 ? frame.before : frame.after).push_back(readTokenId(id));
    } else {
      supportedChoice(piece.at("Sequence"), "id", {"A"});
      ++texts;
    }
  }
  if (texts != 1)
    step.at("single").refuse(fmt::format("expected the sequence A once, found it {} times", texts));
  return frame;
}

Frame readFrame(const JsonValue &file) {
  std::optional<Frame> frame;
  for (const JsonValue &step : stepsOf(file.find("post_processor"), "processors")) {
    // ByteLevel changes only offsets here.
    if (supportedChoice(step, "type", {"ByteLevel", "Sequence", "TemplateProcessing"}) ==
        "ByteLevel")
      continue;
    if (frame)
      step.refuse("a second TemplateProcessing is not supported");
    frame = readTemplate(step);
  }
  return frame.value_or(Frame());
}

std::vector<unicode::NormalForm> readNormalForms(const JsonValue &file) {
  std::vector<unicode::NormalForm> forms;
  for (const JsonValue &step : stepsOf(file.find("normalizer"), "normalizers")) {
    std::string type = supportedChoice(step, "type", {"NFC", "NFD", "NFKC", "NFKD", "Sequence"});
    forms.push_back({.compatible = type.starts_with("NFK"), .composed = type.ends_with('C')});
  }
  return forms;
}

void refuseUnsupportedStages(const JsonValue &file) {
  for (std::string_view key : {"truncation", "padding"})
    if (std::optional<JsonValue> stage = file.find(key))
      stage->refuse(fmt::format("{} is not supported; set it to null", key));
  std::vector<JsonValue> decoders = stepsOf(file.find("decoder"), "decoders");
  for (const JsonValue &decoder : decoders)
    supportedChoice(decoder, "type", {"ByteLevel"});
  if (decoders.size() != 1)
    file.refuse(fmt::format("expected one ByteLevel decoder, found {}", decoders.size()));
}

void requireUtf8(std::string_view text) {
  for (size_t at = 0; at < text.size();) {
    Character character = unicode::firstCharacter(text.substr(at));
    if (character.state != Character::State::Whole)
      throw BadInput("the text is not valid UTF-8: byte 0x{:02X} at offset {} begins no character",
                     static_cast<uint8_t>(text[at]), at);
    at += character.length;
  }
}

} // namespace

struct Tokenizer::Pipeline {
  explicit Pipeline(const JsonValue &file)
      : model(file.at("model")), normalForms(readNormalForms(file)), preTokenizer(file),
        frame(readFrame(file)) {
    refuseUnsupportedStages(file);
    for (const auto &[token, id] : model.vocabulary())
      if (!bytesOfId.emplace(id, bytesOfToken(token)).second)
        file.at("model").at("vocab").refuse(fmt::format("two tokens have the id {}", id));
    if (std::optional<JsonValue> list = file.find("added_tokens"))
      readAddedTokens(*list);
  }

  /// `tokenizers` ignores the ids written here: new tokens are numbered on from the vocabulary.
  void readAddedTokens(const JsonValue &list) {
    std::unordered_set<std::string> seen;
    auto nextId = static_cast<int32_t>(model.vocabulary().size());
    for (const JsonValue &entry : list.elements()) {
      std::string content = entry.at("content").string();
      if (content.empty())
        continue;
      std::optional<int32_t> known = model.find(content);
      AddedToken token = {known ? *known : nextId++, readFlag(entry, "single_word"),
                          readFlag(entry, "lstrip"), readFlag(entry, "rstrip")};
      if (!seen.insert(content).second)
        entry.refuse(fmt::format("the token {} is added twice", quoteJson(content)));
      bool normalized = entry.at("normalized").boolean();
      if (normalized)
        content = normalize(content);
      (normalized ? normalizedTokens : rawTokens).add(content, token);
      bytesOfId[token.id] = bytesOfToken(content);
    }
  }

  std::string normalize(std::string_view text) const {
    std::string result(text);
    for (unicode::NormalForm form : normalForms)
      result = unicode::normalize(result, form);
    return result;
  }

  std::vector<int32_t> encode(std::string_view text) const {
    std::vector<int32_t> ids = frame.before;
    rawTokens.encode(text, ids, [&](std::string_view raw) {
      normalizedTokens.encode(normalize(raw), ids, [&](std::string_view plain) {
        preTokenizer.split(plain, [&](std::string_view word) { model.encode(word, ids); });
      });
    });
    ids.insert(ids.end(), frame.after.begin(), frame.after.end());
    return ids;
  }

  BytePairModel model;
  std::vector<unicode::NormalForm> normalForms;
  PreTokenizer preTokenizer;
  Frame frame;
  AddedTokens rawTokens, normalizedTokens;
  std::unordered_map<int32_t, std::string> bytesOfId;
};

Tokenizer Tokenizer::load(const std::filesystem::path &path) {
  return Tokenizer(std::make_shared<Pipeline>(JsonValue::load(path)));
}

std::vector<int32_t> Tokenizer::encode(std::string_view text) const {
  requireUtf8(text);
  return pipeline->encode(text);
}

std::string Tokenizer::decode(std::span<const int32_t> ids) const {
  TextStream stream(*this);
  std::string text;
  for (int32_t id : ids)
    text += stream.push(id);
  return text + stream.finish();
}

std::string TextStream::push(int32_t id) {
  if (auto found = pipeline->bytesOfId.find(id); found != pipeline->bytesOfId.end())
    pending += found->second;
  std::string text;
  std::string_view rest = pending;
  while (!rest.empty()) {
    Character character = unicode::firstCharacter(rest);
    if (character.state == Character::State::Unfinished)
      break;
    bool whole = character.state == Character::State::Whole;
    text += whole ? rest.substr(0, character.length) : kReplacementCharacter;
    rest.remove_prefix(character.length);
  }
  pending.erase(0, pending.size() - rest.size());
  return text;
}

std::string TextStream::finish() {
  std::string text(pending.empty() ? "" : kReplacementCharacter);
  pending.clear();
  return text;
}

} // namespace mpk
