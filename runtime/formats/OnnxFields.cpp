#include "runtime/formats/OnnxFields.h"

#include "runtime/formats/Scalar.h"
#include "support/Error.h"
#include "support/Json.h"

#include <algorithm>
#include <utility>

using protozero::pbf_wire_type;

namespace mpk::onnx {
namespace {

constexpr int64_t kMaxParts = 1 << 22;
constexpr int64_t kMaxNumbers = 1 << 27;
constexpr size_t kMaxNameBytes = 4096;

bool isPlain(uint8_t byte) { return byte != 0 && byte < 0x80; }

bool isText(std::string_view name) {
  return std::ranges::all_of(name, isPlain) ||
         (name.find('\0') == name.npos && JsonValue::parse(quoteJson(name), "").string() == name);
}

} // namespace

uint32_t Fields::next() {
  if (std::exchange(isUnread, true))
    reader.skip();
  return reader.next() ? reader.tag() : 0;
}

int64_t Fields::integer() { return take(pbf_wire_type::varint).get_int64(); }
float Fields::real() { return take(pbf_wire_type::fixed32).get_float(); }

std::string_view Fields::bytes() {
  protozero::data_view view = take(pbf_wire_type::length_delimited).get_view();
  return {view.data(), view.size()};
}

std::string Fields::name() {
  std::string_view text = takePart();
  if (text.size() > kMaxNameBytes)
    throw BadInput("{}: a name has {} bytes; the limit is {}", tally.path.string(), text.size(),
                   kMaxNameBytes);
  if (isText(text))
    return std::string(text);
  std::string spelled;
  for (char byte : text)
    spelled += isPlain(byte) ? std::string(1, byte) : fmt::format("\\x{:02X}", uint8_t(byte));
  return spelled;
}

Fields Fields::message() { return {takePart(), tally}; }

void Fields::appendIntegers(std::vector<int64_t> &values) {
  if (!isPacked()) {
    countNumbers(1);
    return values.push_back(integer());
  }
  std::string_view packed = bytes();
  auto endsNumber = [](uint8_t byte) { return byte < 0x80; };
  countNumbers(std::ranges::count_if(packed, endsNumber));
  for (const char *at = packed.data(), *end = at + packed.size(); at != end;)
    values.push_back(static_cast<int64_t>(protozero::decode_varint(&at, end)));
}

void Fields::appendReals(std::vector<double> &values) {
  if (!isPacked()) {
    countNumbers(1);
    return values.push_back(reader.wire_type() == pbf_wire_type::fixed64
                                ? take(pbf_wire_type::fixed64).get_double()
                                : real());
  }
  std::string_view packed = bytes();
  auto count = static_cast<int64_t>(packed.size() / sizeof(float));
  countNumbers(count);
  for (int64_t i = 0; i < count; ++i)
    values.push_back(loadScalar(ElementType::F32, packed, i).real());
}

bool Fields::isPacked() const { return reader.wire_type() == pbf_wire_type::length_delimited; }

/// The library only asserts a field's wire type.
protozero::pbf_reader &Fields::take(pbf_wire_type expected) {
  if (reader.wire_type() != expected)
    throw protozero::unknown_pbf_wire_type_exception();
  isUnread = false;
  return reader;
}

std::string_view Fields::takePart() {
  if (++tally.parts > kMaxParts)
    throw BadInput("{}: it has more than {} nodes, tensors, names and other parts",
                   tally.path.string(), kMaxParts);
  return bytes();
}

void Fields::countNumbers(int64_t count) {
  tally.numbers += count;
  if (tally.numbers > kMaxNumbers)
    throw BadInput("{}: it lists more than {} numbers; save its tensors as raw_data",
                   tally.path.string(), kMaxNumbers);
}

} // namespace mpk::onnx
