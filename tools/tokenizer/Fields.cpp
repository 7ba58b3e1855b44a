#include "tools/tokenizer/Fields.h"

#include "tools/tokenizer/Unicode.h"

#include <algorithm>
#include <fmt/format.h>

namespace mpk {
namespace {

constexpr size_t kMaxSteps = 64;
constexpr size_t kMaxTextBytes = 64;
constexpr size_t kMaxRegexBytes = 8192;

const std::string &readAtMost(const JsonValue &value, size_t bytes) {
  if (value.string().size() > bytes)
    value.refuse(fmt::format("expected at most {} bytes, found {}", bytes, value.string().size()));
  return value.string();
}

} // namespace

std::vector<JsonValue> stepsOf(const std::optional<JsonValue> &stage, std::string_view listKey) {
  if (!stage)
    return {};
  if (stage->at("type").string() != "Sequence")
    return {*stage};
  std::vector<JsonValue> steps;
  for (const JsonValue &element : stage->at(listKey).elements())
    std::ranges::move(stepsOf(element, listKey), std::back_inserter(steps));
  if (steps.size() > kMaxSteps)
    stage->refuse(fmt::format("expected at most {} steps, found {}", kMaxSteps, steps.size()));
  return steps;
}

std::string supportedChoice(const JsonValue &object, std::string_view key,
                            const std::vector<std::string_view> &supported) {
  JsonValue choice = object.at(key);
  if (std::ranges::find(supported, choice.string()) == supported.end())
    choice.refuse(fmt::format("{} is not supported; what works here is {}", choice.excerpt(),
                              fmt::join(supported, ", ")));
  return choice.string();
}

bool readFlag(const JsonValue &object, std::string_view key, bool otherwise) {
  std::optional<JsonValue> flag = object.find(key);
  return flag ? flag->boolean() : otherwise;
}

int32_t readTokenId(const JsonValue &id) { return static_cast<int32_t>(id.integer(0, INT32_MAX)); }

std::string readCharacter(const JsonValue &value) {
  const std::string &text = value.string();
  if (text.empty() || unicode::firstCharacter(text).length != text.size())
    value.refuse(fmt::format("expected one character, found {}", value.excerpt()));
  return text;
}

std::string readShortText(const JsonValue &value) { return readAtMost(value, kMaxTextBytes); }

Pattern readPattern(const JsonValue &step) {
  JsonValue pattern = step.at("pattern");
  if (std::optional<JsonValue> literal = pattern.find("String"))
    return Pattern::literal(readShortText(*literal));
  return Pattern::regex(readAtMost(pattern.at("Regex"), kMaxRegexBytes), pattern.place());
}

} // namespace mpk
