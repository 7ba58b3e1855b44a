#ifndef MPK_SUPPORT_JSON_H
#define MPK_SUPPORT_JSON_H

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace mpk {

/// A value in a JSON document that knows where it came from. Every accessor throws BadInput with
/// the file and the path, such as `graph.json: nodes[3].op: expected a string, found 7`.
class JsonValue {
public:
  /// Accepts a byte-order mark. `origin` names the text in messages.
  static JsonValue parse(std::string_view text, const std::string &origin);
  static JsonValue load(const std::filesystem::path &path);

  bool isNull() const;
  bool isString() const;
  bool isArray() const;
  bool isObject() const;

  JsonValue at(std::string_view key) const;
  /// Empty when the key is absent or null.
  std::optional<JsonValue> find(std::string_view key) const;
  std::vector<JsonValue> elements() const;
  std::vector<std::pair<std::string, JsonValue>> members() const;
  void refuseOtherKeys(const std::vector<std::string_view> &known) const;

  const std::string &string() const;
  bool boolean() const;
  double number() const;
  /// `4096.0` and `1e6` count as integers.
  int64_t integer(int64_t least = INT64_MIN, int64_t most = INT64_MAX) const;

  /// The file and the path.
  std::string place() const;
  /// The value as JSON, shortened for a message.
  std::string excerpt() const;
  [[noreturn]] void refuse(std::string_view reason) const;

  const nlohmann::json &raw() const { return *value; }

private:
  struct Document;

  JsonValue(std::shared_ptr<const Document> document, const nlohmann::json &value)
      : document(std::move(document)), value(&value) {}
  void expect(bool holds, std::string_view what) const;

  std::shared_ptr<const Document> document;
  const nlohmann::json *value;
};

/// `text` as a JSON string literal. Invalid UTF-8 becomes U+FFFD.
std::string quoteJson(std::string_view text);

} // namespace mpk

#endif
