#include "tools/tokenizer/Fields.h"

#include "tools/tokenizer/Unicode.h"

#include <algorithm>
#include <fmt/format.h>

namespace mpk {

std::vector<JsonValue> stepsOf(const std::optional<JsonValue> &stage, std::string_view listKey) {
  if (!stage)
    return {};
  if (stage->at("type").string() != "Sequence")
    return {*stage};
  std::vector<JsonValue> steps;
  for (const JsonValue &element : stage->at(listKey).elements())
    std::ranges::move(stepsOf(element, listKey), std::back_inserter(steps));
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

Pattern readPattern(const JsonValue &step) {
  JsonValue pattern = step.at("pattern");
  if (std::optional<JsonValue> literal = pattern.find("String"))
    return Pattern::literal(literal->string());
  return Pattern::regex(pattern.at("Regex").string(), pattern.place());
}

} // namespace mpk
