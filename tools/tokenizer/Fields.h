#ifndef MPK_TOOLS_TOKENIZER_FIELDS_H
#define MPK_TOOLS_TOKENIZER_FIELDS_H

#include "support/Json.h"
#include "tools/tokenizer/Pattern.h"

#include <optional>
#include <string_view>
#include <vector>

namespace mpk {

/// The steps of one stage of a tokenizer file, with each `Sequence` replaced by its `listKey`.
std::vector<JsonValue> stepsOf(const std::optional<JsonValue> &stage, std::string_view listKey);

/// The string at `key`. Throws BadInput unless it is one of `supported`.
std::string supportedChoice(const JsonValue &object, std::string_view key,
                            const std::vector<std::string_view> &supported);

bool readFlag(const JsonValue &object, std::string_view key, bool otherwise = false);

int32_t readTokenId(const JsonValue &id);

/// A string of exactly one character.
std::string readCharacter(const JsonValue &value);

/// A string that a step searches for or puts into the text.
std::string readShortText(const JsonValue &value);

/// The most that one stage may make of a text. Its steps could otherwise double it each.
constexpr size_t mostGrownFrom(size_t bytes) { return 1024 + 32 * bytes; }

/// The `pattern` of a step: a `String` or a `Regex`.
Pattern readPattern(const JsonValue &step);

} // namespace mpk

#endif
