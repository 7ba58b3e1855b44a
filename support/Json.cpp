#include "support/Json.h"

#include "support/Error.h"
#include "support/Files.h"
#include "support/Spelling.h"

#include <algorithm>
#include <cmath>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

using nlohmann::json;

namespace mpk {
namespace {

constexpr size_t kMaxBytes = 512 << 20;
constexpr int64_t kMaxValues = 1 << 24;
constexpr int kMaxNesting = 64;

/// Bounds the memory of the document, and the recursion of everything that later walks it.
void checkLimits(std::string_view text, const std::string &origin) {
  if (text.size() > kMaxBytes)
    throw BadInput("{}: it has {} bytes; the limit for JSON is {}", origin, text.size(), kMaxBytes);
  int64_t values = 0;
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    char c = text[i];
    if (c == '"') {
      quoted = !quoted;
    } else if (quoted) {
      i += c == '\\';
    } else {
      bool opens = c == '[' || c == '{';
      values += opens || c == ',';
      depth += opens - (c == ']' || c == '}');
    }
    if (depth > kMaxNesting)
      throw BadInput("{}: JSON nests more than {} levels deep", origin, kMaxNesting);
    if (values > kMaxValues)
      throw BadInput("{}: JSON has more than {} values", origin, kMaxValues);
  }
}

/// Paths are found only when a message needs one, so that reading stays cheap.
std::optional<std::string> pathTo(const json &from, const json *wanted) {
  if (&from == wanted)
    return "";
  if (!from.is_structured())
    return std::nullopt;
  for (const auto &item : from.items())
    if (auto rest = pathTo(item.value(), wanted))
      return (from.is_array() ? "[" + item.key() + "]" : "." + item.key()) + *rest;
  return std::nullopt;
}

} // namespace

struct JsonValue::Document {
  std::string origin;
  json root;
};

JsonValue JsonValue::parse(std::string_view text, const std::string &origin) {
  refuseLfsPointer(text, origin);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    throw BadInput("{}: it is UTF-16; save it as UTF-8", origin);
  checkLimits(text, origin);
  try {
    auto document = std::make_shared<Document>(Document{origin, json::parse(text)});
    return {document, document->root};
  } catch (const json::exception &error) {
    std::string_view message = error.what();
    if (size_t end = message.find("ill-formed UTF-8"); end != std::string_view::npos)
      throw BadInput("{}: not valid JSON: {}ill-formed UTF-8; save it as UTF-8", origin,
                     message.substr(0, end).substr(message.find("] ") + 2));
    throw BadInput("{}: not valid JSON: {}", origin, message.substr(message.find("] ") + 2, 300));
  }
}

JsonValue JsonValue::load(const std::filesystem::path &path) {
  return parse(MappedFile(path).bytes(), path.string());
}

bool JsonValue::isNull() const { return value->is_null(); }
bool JsonValue::isString() const { return value->is_string(); }
bool JsonValue::isArray() const { return value->is_array(); }
bool JsonValue::isObject() const { return value->is_object(); }

JsonValue JsonValue::at(std::string_view key) const {
  expect(isObject(), "an object");
  auto found = value->find(key);
  if (found == value->end())
    refuse(fmt::format("the key \"{}\" is missing", key));
  return {document, *found};
}

std::optional<JsonValue> JsonValue::find(std::string_view key) const {
  expect(isObject(), "an object");
  auto found = value->find(key);
  if (found == value->end() || found->is_null())
    return std::nullopt;
  return JsonValue(document, *found);
}

std::vector<JsonValue> JsonValue::elements() const {
  expect(isArray(), "an array");
  std::vector<JsonValue> result;
  result.reserve(value->size());
  for (const json &element : *value)
    result.push_back({document, element});
  return result;
}

std::vector<std::pair<std::string, JsonValue>> JsonValue::members() const {
  expect(isObject(), "an object");
  std::vector<std::pair<std::string, JsonValue>> result;
  result.reserve(value->size());
  for (const auto &item : value->items())
    result.emplace_back(item.key(), JsonValue(document, item.value()));
  return result;
}

void JsonValue::refuseOtherKeys(const std::vector<std::string_view> &known) const {
  for (const auto &[key, member] : members())
    if (std::find(known.begin(), known.end(), key) == known.end())
      member.refuse(fmt::format("unknown key; the keys here are {}{}", fmt::join(known, ", "),
                                suggestion(key, known)));
}

const std::string &JsonValue::string() const {
  expect(isString(), "a string");
  return value->get_ref<const std::string &>();
}

bool JsonValue::boolean() const {
  expect(value->is_boolean(), "true or false");
  return value->get<bool>();
}

double JsonValue::number() const {
  expect(value->is_number(), "a number");
  return value->get<double>();
}

int64_t JsonValue::integer(int64_t least, int64_t most) const {
  expect(value->is_number() && std::trunc(number()) == number(), "an integer");
  bool fits = value->is_number_unsigned()
                  ? value->get<uint64_t>() <= INT64_MAX
                  : value->is_number_integer() || std::abs(number()) < 0x1p63;
  int64_t result = fits ? value->get<int64_t>() : 0;
  if (!fits || result < least || result > most)
    expect(false, fmt::format("an integer from {} to {}", least, most));
  return result;
}

std::string JsonValue::place() const {
  std::string path = pathTo(document->root, value).value_or("");
  if (path.empty())
    return document->origin;
  return document->origin + ": " + path.substr(path[0] == '.');
}

std::string JsonValue::excerpt() const {
  constexpr size_t kLongest = 60;
  std::string text = value->dump(-1, ' ', /*ensure_ascii=*/true);
  return text.size() <= kLongest ? text : text.substr(0, kLongest) + "...";
}

void JsonValue::refuse(std::string_view reason) const { throw BadInput("{}: {}", place(), reason); }

void JsonValue::expect(bool holds, std::string_view what) const {
  if (!holds)
    refuse(fmt::format("expected {}, found {}", what, excerpt()));
}

std::string quoteJson(std::string_view text) {
  return json(text).dump(-1, ' ', /*ensure_ascii=*/false, json::error_handler_t::replace);
}

} // namespace mpk
