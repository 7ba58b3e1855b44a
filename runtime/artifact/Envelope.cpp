#include "runtime/artifact/Envelope.h"

#include "support/Error.h"

#include <bit>
#include <cstring>
#include <zstd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace mpk {
namespace {

static_assert(std::endian::native == std::endian::little,
              "the header is stored as it is in memory");

struct Header {
  char magic[8];
  /// Of everything after it.
  uint64_t checksum;
  uint32_t formatVersion;
  uint32_t abi;
};

constexpr uint64_t kLargestPayload = 512 << 20;

uint64_t checksumOf(std::string_view file) {
  file.remove_prefix(offsetof(Header, formatVersion));
  return XXH3_64bits(file.data(), file.size());
}

} // namespace

std::string Envelope::seal() const {
  if (payload.size() > kLargestPayload)
    throw BadInput("the artifact would unpack to {} bytes, and the limit is {}; give large "
                   "constants as weights or inputs",
                   payload.size(), kLargestPayload);
  Header header{{}, 0, formatVersion, abi};
  kMagic.copy(header.magic, sizeof header.magic);
  std::string file(sizeof header + ZSTD_compressBound(payload.size()), '\0');
  size_t size = ZSTD_compress(file.data() + sizeof header, file.size() - sizeof header,
                              payload.data(), payload.size(), ZSTD_CLEVEL_DEFAULT);
  if (ZSTD_isError(size))
    throw Failure("cannot compress the artifact: {}", ZSTD_getErrorName(size));
  file.resize(sizeof header + size);
  std::memcpy(file.data(), &header, sizeof header);
  header.checksum = checksumOf(file);
  std::memcpy(file.data(), &header, sizeof header);
  return file;
}

Envelope Envelope::open(std::string_view bytes, const std::string &origin) {
  if (!bytes.starts_with(kMagic))
    throw BadInput("{}: not an artifact; `mpkc compile` makes one", origin);
  auto damaged = [&](std::string_view how) {
    return BadInput("{}: the artifact is damaged ({}); copy or compile it again", origin, how);
  };
  Header header{};
  if (bytes.size() < sizeof header)
    throw damaged("it ends inside its header");
  std::memcpy(&header, bytes.data(), sizeof header);
  if (header.checksum != checksumOf(bytes))
    throw damaged("its checksum does not match");
  if (header.formatVersion > kFormatVersion)
    throw BadInput("{}: the artifact has format {}, and this mpkc reads up to {}; use a later mpkc",
                   origin, header.formatVersion, kFormatVersion);

  bytes.remove_prefix(sizeof header);
  uint64_t size = ZSTD_getFrameContentSize(bytes.data(), bytes.size());
  if (size == ZSTD_CONTENTSIZE_UNKNOWN || size == ZSTD_CONTENTSIZE_ERROR)
    throw damaged("it does not give its size");
  if (size > kLargestPayload)
    throw BadInput("{}: the artifact claims to unpack to {} bytes; the limit is {}", origin, size,
                   kLargestPayload);
  Envelope envelope{header.formatVersion, header.abi, std::string(size, '\0')};
  if (ZSTD_decompress(envelope.payload.data(), size, bytes.data(), bytes.size()) != size)
    throw damaged("it does not decompress");
  return envelope;
}

} // namespace mpk
