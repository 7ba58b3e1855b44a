#include "runtime/formats/Npy.h"

#include "runtime/formats/Scalar.h"
#include "support/Error.h"
#include "support/Files.h"
#include "support/Json.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <fmt/format.h>
#include <utility>

namespace fs = std::filesystem;

namespace mpk {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kVersionBytes = 2;
constexpr size_t kDataAlignment = 64;
constexpr size_t kMaxRank = 64;
constexpr uint32_t kMaxHeaderBytes = 1 << 16;

/// The header, a Python dictionary such as `{'descr': '<f4', 'fortran_order': False, 'shape': ()}`.
class Header {
public:
  Header(std::string_view text, const fs::path &path) : text(text), path(path) {}

  /// The text from the start of the key's value onwards.
  std::string_view valueOf(std::string_view key) const {
    size_t at =
        std::min(text.find(fmt::format("'{}'", key)), text.find(fmt::format("\"{}\"", key)));
    if (at == std::string_view::npos)
      refuse(key);
    return skip(text.substr(at + key.size() + 2), ": ");
  }

  std::string_view type() const {
    std::string_view value = valueOf("descr");
    if (!value.starts_with('\'') && !value.starts_with('"'))
      refuse("descr");
    return value.substr(1, std::min<size_t>(value.find(value[0], 1) - 1, 16));
  }

  std::vector<int64_t> shape() const {
    std::string_view rest = valueOf("shape");
    if (!rest.starts_with('('))
      refuse("shape");
    std::vector<int64_t> extents;
    for (rest = skip(rest.substr(1), " "); !rest.starts_with(')');) {
      auto [end, error] =
          std::from_chars(rest.data(), rest.data() + rest.size(), extents.emplace_back());
      if (error != std::errc() || extents.size() > kMaxRank)
        refuse("shape");
      rest = skip(rest.substr(end - rest.data()), ", ");
    }
    return extents;
  }

  bool isFortranOrder() const {
    std::string_view value = valueOf("fortran_order");
    if (!value.starts_with("True") && !value.starts_with("False"))
      refuse("fortran_order");
    return value.starts_with("True");
  }

  [[noreturn]] void refuse(std::string_view key) const {
    throw BadInput("{}: the .npy header has no valid '{}'; write the file with numpy.save",
                   path.string(), key);
  }

private:
  static std::string_view skip(std::string_view from, std::string_view characters) {
    return from.substr(std::min(from.find_first_not_of(characters), from.size()));
  }

  std::string_view text;
  const fs::path &path;
};

/// Returns the header's text and leaves the data in `bytes`.
std::string_view takeHeader(std::string_view &bytes, const fs::path &path) {
  auto take = [&](size_t count) {
    if (bytes.size() < count)
      throw BadInput("{}: truncated inside the .npy header; write it again", path.string());
    std::string_view taken = bytes.substr(0, count);
    bytes.remove_prefix(count);
    return taken;
  };
  if (!bytes.starts_with(kMagic))
    throw BadInput("{}: not a .npy file; write it with numpy.save", path.string());
  int major = static_cast<uint8_t>(take(kMagic.size() + kVersionBytes)[kMagic.size()]);
  if (major < 1 || major > 3)
    throw BadInput("{}: expected .npy version 1 to 3, found {}", path.string(), major);
  std::string_view field = take(major == 1 ? sizeof(uint16_t) : sizeof(uint32_t));
  uint32_t length = 0;
  std::memcpy(&length, field.data(), field.size());
  if (length > kMaxHeaderBytes)
    throw BadInput("{}: the .npy header claims {} bytes; the limit is {}", path.string(), length,
                   kMaxHeaderBytes);
  return take(length);
}

/// Without its byte order, such as `f4`.
std::string codeOf(ElementType type) {
  char letter = type == ElementType::BF16   ? 'V'
                : type == ElementType::Bool ? 'b'
                : isReal(type)              ? 'f'
                : isUnsigned(type)          ? 'u'
                                            : 'i';
  return fmt::format("{}{}", letter, bytesOf(type));
}

ElementType readType(std::string_view descr, const fs::path &path) {
  for (const ElementTraits &traits : kElementTypes)
    if (descr.find_first_of("<>|=") == 0 && descr.substr(1) == codeOf(traits.type))
      return traits.type;
  throw BadInput("{}: expected an array of reals, integers or bools, found {}", path.string(),
                 quoteJson(descr));
}

std::string fromFortranOrder(std::string_view data, const Shape &shape, int64_t elementBytes) {
  std::string bytes(data.size(), 0);
  for (int64_t stored = 0; stored * elementBytes < std::ssize(data); ++stored) {
    int64_t place = 0;
    int64_t rest = stored;
    for (int64_t extent : shape)
      place = place * extent + std::exchange(rest, rest / extent) % extent;
    data.copy(&bytes[place * elementBytes], elementBytes, stored * elementBytes);
  }
  return bytes;
}

} // namespace

Array Array::converted(ElementType to) const {
  int64_t count = volumeOf(shape);
  Array result{to, shape, std::string(count * bytesOf(to), 0)};
  for (int64_t i = 0; i < count; ++i)
    storeScalar(to, result.bytes.data(), i, convert(loadScalar(type, bytes, i), type, to));
  return result;
}

Array asInput(Array array, std::string_view name, ElementType wanted) {
  if (wanted == ElementType::BF16 && array.type == ElementType::F32)
    return array.converted(wanted);
  if (wanted == ElementType::BF16 && array.type == ElementType::U16)
    array.type = wanted;
  if (array.type != wanted)
    throw BadInput("the input '{}' is given as {}; expected {}, so save array.astype('{}')", name,
                   toString(array.type), toString(wanted),
                   codeOf(wanted == ElementType::BF16 ? ElementType::F32 : wanted));
  return array;
}

Array readArray(const fs::path &path) {
  MappedFile file(path);
  std::string_view data = file.bytes();
  Header header(takeHeader(data, path), path);
  Array array{readType(header.type(), path), header.shape(), {}};
  int64_t size = bytesOf(array.type);
  std::optional<int64_t> needed = checkedVolume(array.shape, size);
  if (!needed)
    header.refuse("shape");
  if (*needed != std::ssize(data))
    throw BadInput("{}: the shape [{}] takes {} bytes, but the file has {} after its header",
                   path.string(), fmt::join(array.shape, ", "), *needed, data.size());
  array.bytes =
      header.isFortranOrder() ? fromFortranOrder(data, array.shape, size) : std::string(data);
  if (header.type().starts_with('>'))
    for (auto element = array.bytes.begin(); element != array.bytes.end(); element += size)
      std::reverse(element, element + size);
  return array;
}

std::string encodeArray(const Array &array) {
  if (array.type == ElementType::BF16)
    return encodeArray(array.converted(ElementType::F32));
  std::string header =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  bytesOf(array.type) == 1 ? '|' : '<', codeOf(array.type),
                  fmt::join(array.shape, ", "), array.shape.size() == 1 ? "," : "");
  size_t unpadded = kMagic.size() + kVersionBytes + sizeof(uint16_t) + header.size() + 1;
  header.append(kDataAlignment - unpadded % kDataAlignment, ' ');
  header += '\n';

  std::string bytes(kMagic);
  bytes += {1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  return bytes + header + array.bytes;
}

FloatArray readNpy(const fs::path &path) {
  Array array = readArray(path);
  if (array.type != ElementType::F32)
    throw BadInput("{}: expected float32, found {}; save array.astype('<f4')", path.string(),
                   toString(array.type));
  FloatArray floats{array.shape, std::vector<float>(array.bytes.size() / sizeof(float))};
  std::ranges::copy(array.bytes, reinterpret_cast<char *>(floats.values.data()));
  return floats;
}

void writeNpy(const fs::path &path, const FloatArray &array) {
  if (array.shape.size() > kMaxRank || checkedVolume(array.shape) != std::ssize(array.values))
    throw BadInput("{}: cannot write {} values in the shape [{}]", path.string(),
                   array.values.size(), fmt::join(array.shape, ", "));
  writeFile(path, encodeArray({ElementType::F32,
                               array.shape,
                               {reinterpret_cast<const char *>(array.values.data()),
                                array.values.size() * sizeof(float)}}));
}

} // namespace mpk
