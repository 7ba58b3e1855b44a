#include "runtime/artifact/Cbor.h"

#include "support/Error.h"

#include <nlohmann/json.hpp>
#include <sstream>

using nlohmann::json;

namespace mpk {
namespace {

constexpr int kMaxNesting = 16;
constexpr int64_t kMaxValues = 1 << 24;

class Limits final : public json::json_sax_t {
public:
  explicit Limits(std::istream &input) : input(input) { checkNextLength(); }

  bool null() override { return count(); }
  bool boolean(bool) override { return count(); }
  bool number_integer(number_integer_t) override { return count(); }
  bool number_unsigned(number_unsigned_t) override { return count(); }
  bool number_float(number_float_t, const string_t &) override { return count(); }
  bool string(string_t &) override { return count(); }
  bool binary(binary_t &) override { return count(); }
  bool key(string_t &) override { return count(); }
  bool start_object(size_t) override { return enter(); }
  bool start_array(size_t) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool parse_error(size_t, const std::string &, const json::exception &error) override {
    throw BadInput("{}", error.what());
  }

private:
  bool count() {
    if (depth > kMaxNesting)
      throw BadInput("it nests more than {} levels deep", kMaxNesting);
    if (++values > kMaxValues)
      throw BadInput("it has more than {} values", kMaxValues);
    checkNextLength();
    return true;
  }

  bool enter() {
    count();
    ++depth;
    return true;
  }

  bool leave() {
    --depth;
    return true;
  }

  /// The library recurses into a string of indefinite length without any event, so such a value
  /// is refused by its first byte, before the library reads it.
  void checkNextLength() const {
    constexpr int kIndefinite = 31;
    int head = input.rdbuf()->sgetc();
    if (head != EOF && (head & kIndefinite) == kIndefinite)
      throw BadInput("it has a value without a length");
  }

  std::istream &input;
  int depth = 0;
  int64_t values = 0;
};

} // namespace

void checkCbor(std::string_view bytes) {
  std::istringstream input{std::string(bytes)};
  Limits limits(input);
  json::sax_parse(input, &limits, json::input_format_t::cbor);
}

} // namespace mpk
