#ifndef MPK_RUNTIME_QUANT_PACKING_H
#define MPK_RUNTIME_QUANT_PACKING_H

#include "runtime/quant/StoredFormat.h"

namespace mpk::quant {

/// How a quantised matrix lies on a device, as its Codec has chosen.
struct Packing {
  Code code = Code::Int4;
  /// The columns that share a scale, or 0 if a row has only one.
  int64_t scaleDepth = 0;
  bool hasZeros = false;

  bool operator==(const Packing &) const = default;

  static Packing of(const StoredFormat &format);
  /// For a matrix that is rounded as it is loaded.
  static Packing ofRounded(Code code);

  int64_t rowBytes(int64_t depth) const;
};

/// A JSON object on one line. Reading checks it.
std::string toText(const Packing &packing);
Packing readPacking(const JsonValue &json);

} // namespace mpk::quant

#endif
