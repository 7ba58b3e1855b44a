#include "tools/tokenizer/Tokenizer.h"

#include "support/Error.h"
#include "tools/tokenizer/AddedTokens.h"
#include "tools/tokenizer/BytePairModel.h"
#include "tools/tokenizer/Fields.h"
#include "tools/tokenizer/Normalizer.h"
#include "tools/tokenizer/PreTokenizer.h"
#include "tools/tokenizer/Settings.h"
#include "tools/tokenizer/Unicode.h"

namespace mpk {
namespace {

constexpr size_t kMaxTemplateIds = 1024;
constexpr size_t kMaxAddedTokenBytes = 1024;
/// Their search tree takes about a hundred times as much.
constexpr size_t kMaxAddedBytes = 8 << 20;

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
      if (frame.before.size() + frame.after.size() > kMaxTemplateIds)
        piece.refuse(fmt::format("the template adds more than {} tokens", kMaxTemplateIds));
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

void requireUtf8(std::string_view text) {
  if (size_t at = unicode::validLength(text); at != text.size())
    throw BadInput("the text is not valid UTF-8: byte 0x{:02X} at offset {} begins no character",
                   static_cast<uint8_t>(text[at]), at);
}

} // namespace

struct Tokenizer::Pipeline {
  Pipeline(const JsonValue &file, const Settings &settings)
      : model(file.at("model")), normalizer(settings.steps),
        preTokenizer(settings.steps, settings.addsPrefixSpace),
        frame(settings.keepsTemplate ? readFrame(file) : Frame()), decoder(settings.steps) {
    for (const auto &[token, id] : model.vocabulary())
      if (!tokenOfId.emplace(id, token).second)
        file.at("model").at("vocab").refuse(fmt::format("two tokens have the id {}", id));
    addTokens(settings);
  }

  /// `tokenizers` ignores the ids in the files: new tokens are numbered on from the vocabulary.
  void addTokens(const Settings &settings) {
    size_t bytes = 0;
    auto nextId = static_cast<int32_t>(model.vocabulary().size());
    for (const DeclaredToken &declared : settings.addedTokens) {
      std::optional<int32_t> known = model.find(declared.content);
      AddedToken token = {known ? *known : nextId++, declared.singleWord, declared.stripsLeft,
                          declared.stripsRight, declared.isSpecial && settings.splitsSpecialTokens};
      std::string content = declared.content;
      if (declared.isNormalized)
        content = normalizer.normalize(Fragment(content)).text();
      if (content.empty())
        (declared.source.isObject() ? declared.source.at("content") : declared.source)
            .refuse("the normalizer leaves nothing of this token");
      bytes += content.size();
      if (content.size() > kMaxAddedTokenBytes || bytes > kMaxAddedBytes)
        declared.source.refuse(fmt::format("added tokens may have {} bytes each, and {} in all",
                                           kMaxAddedTokenBytes, kMaxAddedBytes));
      (declared.isNormalized ? normalizedTokens : rawTokens).add(content, token);
      tokenOfId[token.id] = content;
    }
  }

  std::vector<int32_t> encode(const Fragment &input) const {
    std::vector<int32_t> ids = frame.before;
    rawTokens.encode(input.text(), ids, [&](std::string_view raw) {
      Fragment normalized = normalizer.normalize(input.slice(raw));
      normalizedTokens.encode(normalized.text(), ids, [&](std::string_view plain) {
        preTokenizer.split(normalized.slice(plain),
                           [&](const Fragment &word) { model.encode(word.text(), ids); });
      });
    });
    ids.insert(ids.end(), frame.after.begin(), frame.after.end());
    return ids;
  }

  BytePairModel model;
  Normalizer normalizer;
  PreTokenizer preTokenizer;
  Frame frame;
  /// Stays at the start of a text. Each stream works on a copy.
  Decoder decoder;
  AddedTokens rawTokens, normalizedTokens;
  std::unordered_map<int32_t, std::string> tokenOfId;
};

Tokenizer Tokenizer::load(const std::filesystem::path &path) {
  JsonValue file = JsonValue::load(path);
  return Tokenizer(std::make_shared<Pipeline>(file, Settings::read(file, path)));
}

std::vector<int32_t> Tokenizer::encode(std::string_view text) const {
  requireUtf8(text);
  return pipeline->encode(Fragment(text));
}

std::string Tokenizer::decode(std::span<const int32_t> ids, std::span<const int32_t> prompt) const {
  TextStream stream(*this, prompt);
  std::string text;
  for (int32_t id : ids)
    text += stream.push(id);
  return text + stream.finish();
}

TextStream::TextStream(const Tokenizer &tokenizer, std::span<const int32_t> prompt)
    : pipeline(tokenizer.pipeline), decoder(pipeline->decoder) {
  for (int32_t id : prompt)
    push(id);
  decoder.flush();
}

std::string TextStream::push(int32_t id) {
  auto found = pipeline->tokenOfId.find(id);
  return found == pipeline->tokenOfId.end() ? "" : decoder.push(found->second);
}

std::string TextStream::finish() {
  std::string text = decoder.flush();
  decoder = pipeline->decoder;
  return text;
}

} // namespace mpk
