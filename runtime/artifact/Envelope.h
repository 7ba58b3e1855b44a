#ifndef MPK_RUNTIME_ARTIFACT_ENVELOPE_H
#define MPK_RUNTIME_ARTIFACT_ENVELOPE_H

#include <cstdint>
#include <string>

namespace mpk {

/// The outer layer of an .mpk file: versions, a checksum and compression. See docs/artifact.md.
struct Envelope {
  static constexpr std::string_view kMagic = "\x89MPK\r\n\x1a\n";
  static constexpr uint32_t kFormatVersion = 1;

  uint32_t formatVersion = kFormatVersion;
  uint32_t abi = 0;
  std::string payload;

  std::string seal() const;
  static Envelope open(std::string_view bytes, const std::string &origin);
};

} // namespace mpk

#endif
