#ifndef MPK_RUNTIME_QUANT_CODEC_H
#define MPK_RUNTIME_QUANT_CODEC_H

#include "runtime/device/codecs/RowLayout.h"
#include "runtime/quant/Packing.h"

namespace mpk::quant {

/// One row of a quantised matrix, whatever it came from.
struct Row {
  /// One for each column.
  std::vector<uint8_t> codes;
  /// One of each for each group.
  std::vector<float> scales;
  std::vector<uint8_t> zeros;
};

/// All that the host knows of one format of quantised weights: how files store it, how it is made
/// and packed, where its bytes lie on a device, and which type in runtime/device/codecs reads them.
/// No task, loader or tuner names a codec.
class Codec {
public:
  virtual ~Codec() = default;

  /// As `--quantize` and files spell it.
  virtual std::string_view name() const = 0;
  virtual int64_t bits() const = 0;

  /// Whether a scheme's tensors may hold its codes.
  virtual bool isStoredBy(StoredFormat::Scheme scheme) const = 0;
  /// The zero point where none is stored.
  virtual uint8_t usualZero() const = 0;
  virtual bool holdsNan(std::span<const uint8_t> codes) const = 0;

  virtual Packing packingOfStored(const StoredFormat &format) const = 0;
  /// For a matrix that is rounded as it is loaded.
  virtual Packing packingOfRounded() const = 0;
  /// Throws BadInput unless its row type can take this.
  virtual void check(const Packing &packing) const = 0;

  /// Makes a row in which `group` columns share a scale. Returns false if a value is not finite.
  virtual bool round(std::span<const float> values, int64_t group, Row &row) const = 0;
  /// Writes Packing::rowBytes() for such a row.
  virtual void pack(const Packing &packing, const Row &row, int64_t group,
                    char *destination) const = 0;
  /// Makes random bits into a word that may stand anywhere in a matrix of weights within `bound`.
  virtual uint32_t randomWord(uint32_t bits, float bound) const = 0;

  virtual device::RowLayout layout(const Packing &packing) const = 0;
  /// As CUDA source. It gives `mma` its operands as bf16.
  virtual std::string rowType(const Packing &packing, int64_t depth) const = 0;
};

/// In the order of Code's enumerators.
std::span<const Codec *const> allCodecs();
inline const Codec &codecOf(Code code) { return *allCodecs()[static_cast<size_t>(code)]; }
/// Throws BadInput unless it names a codec.
Code readCode(const JsonValue &name);

} // namespace mpk::quant

#endif
