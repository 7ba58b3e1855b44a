#include "tools/tokenizer/Decoder.h"

#include "support/Error.h"
#include "tools/tokenizer/ByteAlphabet.h"
#include "tools/tokenizer/Fields.h"
#include "tools/tokenizer/Metaspace.h"
#include "tools/tokenizer/Unicode.h"

#include <fmt/format.h>
#include <utility>

namespace mpk {
namespace {

using Tokens = Decoder::Tokens;
using unicode::Character;

constexpr std::string_view kReplacementCharacter = "\xEF\xBF\xBD";
/// Steps could otherwise double a token each.
constexpr size_t kMaxGrownBytes = 1 << 16;

std::string join(const Tokens &tokens) { return fmt::to_string(fmt::join(tokens, "")); }

std::string replaceAll(std::string_view token, const Pattern &pattern, std::string_view content) {
  std::string result;
  for (auto [part, isMatch] : pattern.partition(token))
    result += isMatch ? content : part;
  return result;
}

Decoder::Step readReplace(const JsonValue &step) {
  return [pattern = readPattern(step), content = readShortText(step.at("content")),
          place = step.place()](Tokens &tokens, bool) {
    for (std::string &token : tokens) {
      size_t most = std::max(token.size(), kMaxGrownBytes);
      token = replaceAll(token, pattern, content);
      if (token.size() > most)
        throw BadInput("{}: it makes a token longer than {} bytes", place, kMaxGrownBytes);
    }
  };
}

Decoder::Step readMetaspace(const JsonValue &step) {
  Metaspace options(step);
  // The first token loses all its markers, not just the one that encoding put in front.
  bool dropsMarkers = options.prepend != Metaspace::Prepend::Never;
  return [marker = Pattern::literal(options.marker), dropsMarkers](Tokens &tokens, bool) mutable {
    for (std::string &token : tokens)
      token = replaceAll(token, marker, std::exchange(dropsMarkers, false) ? "" : " ");
  };
}

/// Removes a few copies of one character from both ends of a text that arrives in pieces.
class Stripper {
public:
  explicit Stripper(const JsonValue &step)
      : character(readCharacter(step.at("content"))), atStart(step.at("start").integer(0)),
        atEnd(step.at("stop").integer(0)) {}

  std::string push(std::string_view piece) {
    for (; atStart != 0 && piece.starts_with(character); --atStart)
      piece.remove_prefix(character.size());
    if (!piece.empty())
      atStart = 0;
    held += piece;
    std::string_view settled = held;
    for (int64_t count = 0; count < atEnd && settled.ends_with(character); ++count)
      settled.remove_suffix(character.size());
    std::string text(settled);
    held.erase(0, text.size());
    return text;
  }

  void end() { held.clear(); }

private:
  std::string character;
  int64_t atStart, atEnd;
  std::string held;
};

Decoder::Step readStrip(const JsonValue &step, bool isFused) {
  return [stripper = Stripper(step), isFused](Tokens &tokens, bool flushes) mutable {
    for (std::string &token : tokens)
      token = isFused ? stripper.push(token) : Stripper(stripper).push(token);
    if (flushes)
      stripper.end();
  };
}

/// Holds back each run of byte tokens until it ends, because one bad byte turns every byte of the
/// run into U+FFFD.
class ByteFallback {
public:
  void operator()(Tokens &tokens, bool flushes) {
    for (std::string &token : std::exchange(tokens, {})) {
      if (std::optional<uint8_t> byte = byteOfFallbackToken(token)) {
        run += static_cast<char>(*byte);
      } else {
        endRun(tokens);
        tokens.push_back(std::move(token));
      }
    }
    if (flushes)
      endRun(tokens);
  }

private:
  void endRun(Tokens &tokens) {
    if (unicode::validLength(run) != run.size())
      tokens.insert(tokens.end(), run.size(), std::string(kReplacementCharacter));
    else if (!run.empty())
      tokens.push_back(run);
    run.clear();
  }

  std::string run;
};

/// Holds back the bytes of an unfinished character.
class ByteLevel {
public:
  void operator()(Tokens &tokens, bool flushes) {
    for (const std::string &token : tokens)
      pending += bytesOfToken(token);
    std::string text;
    std::string_view rest = pending;
    while (!rest.empty()) {
      Character character = unicode::firstCharacter(rest);
      if (character.state == Character::State::Unfinished && !flushes)
        break;
      bool whole = character.state == Character::State::Whole;
      text += whole ? rest.substr(0, character.length) : kReplacementCharacter;
      rest.remove_prefix(character.length);
    }
    pending.erase(0, pending.size() - rest.size());
    tokens = {text};
  }

private:
  std::string pending;
};

} // namespace

Decoder::Decoder(const JsonValue &file) {
  if (!file.find("decoder"))
    file.refuse("decoder: expected a decoder, found none");
  // Once the tokens are fused, a step gets pieces of one long token. Only Strip is ready for that.
  bool isFused = false;
  for (const JsonValue &step : stepsOf(file.find("decoder"), "decoders")) {
    std::string type = supportedChoice(
        step, "type",
        {"ByteFallback", "ByteLevel", "Fuse", "Metaspace", "Replace", "Sequence", "Strip"});
    if (type == "Fuse") {
      isFused = true;
    } else if (type == "Strip") {
      steps.push_back(readStrip(step, isFused));
    } else if (isFused) {
      step.at("type").refuse(
          fmt::format("{} is not supported after Fuse or ByteLevel; what works here is Strip",
                      quoteJson(type)));
    } else if (type == "ByteLevel") {
      steps.emplace_back(ByteLevel());
      isFused = true;
    } else if (type == "ByteFallback") {
      steps.emplace_back(ByteFallback());
    } else {
      steps.push_back(type == "Metaspace" ? readMetaspace(step) : readReplace(step));
    }
  }
}

std::string Decoder::run(Tokens tokens, bool flushes) {
  for (Step &step : steps)
    step(tokens, flushes);
  return join(tokens);
}

} // namespace mpk
