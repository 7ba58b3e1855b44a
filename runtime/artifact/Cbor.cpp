#include "runtime/artifact/Cbor.h"

#include "runtime/support/Error.h"

#include <cstdint>

namespace mpk {
namespace {

constexpr int kMaxNesting = 16;
constexpr int64_t kMaxValues = 1 << 24;

/// The major types of RFC 8949 that something follows.
enum Major { Bytes = 2, Text, List, Map, Tag };

class Skipper {
public:
  explicit Skipper(std::string_view bytes) : rest(bytes) {}

  void skipValue(int depth) {
    if (depth > kMaxNesting)
      throw BadInput("it nests more than {} levels deep", kMaxNesting);
    if (++values > kMaxValues)
      throw BadInput("it has more than {} values", kMaxValues);
    auto head = static_cast<uint8_t>(take(1)[0]);
    int major = head >> 5;
    uint64_t count = takeArgument(head & 31);
    if (major == Tag)
      throw BadInput("it has a tagged value");
    if (major == Bytes || major == Text)
      take(count);
    for (; (major == List || major == Map) && count > 0; --count) {
      if (major == Map)
        skipValue(depth + 1);
      skipValue(depth + 1);
    }
  }

private:
  /// A small one is in the head itself, and the others in its next 1, 2, 4 or 8 bytes.
  uint64_t takeArgument(unsigned code) {
    constexpr unsigned kOneByte = 24, kEightBytes = 27;
    if (code < kOneByte)
      return code;
    if (code > kEightBytes)
      throw BadInput("it has a value without a length");
    uint64_t argument = 0;
    for (char byte : take(uint64_t(1) << (code - kOneByte)))
      argument = argument << 8 | static_cast<uint8_t>(byte);
    return argument;
  }

  std::string_view take(uint64_t count) {
    if (count > rest.size())
      throw BadInput("it ends inside a value");
    std::string_view taken = rest.substr(0, count);
    rest.remove_prefix(count);
    return taken;
  }

  std::string_view rest;
  int64_t values = 0;
};

} // namespace

void checkCbor(std::string_view bytes) { Skipper(bytes).skipValue(0); }

} // namespace mpk
