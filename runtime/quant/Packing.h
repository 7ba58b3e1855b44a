#ifndef MPK_RUNTIME_QUANT_PACKING_H
#define MPK_RUNTIME_QUANT_PACKING_H

#include "runtime/device/tasks/PackedLayout.h"
#include "runtime/quant/StoredFormat.h"

namespace mpk::quant {

struct Row;

/// How a quantised matrix lies on a device, in PackedLayout's words.
struct Packing {
  Code code = Code::Int4;
  int64_t scaleDepth = 0;
  bool hasZeros = false;

  bool operator==(const Packing &) const = default;

  static Packing of(const StoredFormat &format);
  /// For a matrix that is rounded as it is loaded.
  static Packing ofRounded(Code code);

  /// Throws BadInput unless a task can take it.
  void check() const;
  device::PackedLayout layout() const;
  int64_t rowBytes(int64_t depth) const { return layout().rowBytes(depth); }

  /// Writes rowBytes() for a row in which `group` columns share a scale.
  void pack(const Row &row, int64_t group, char *destination) const;
};

/// A JSON object on one line. Reading checks it.
std::string toText(const Packing &packing);
Packing readPacking(const JsonValue &json);

} // namespace mpk::quant

#endif
