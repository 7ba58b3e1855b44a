#include "runtime/quant/Packing.h"

#include "runtime/quant/Codec.h"

#include <fmt/format.h>

namespace mpk::quant {

Packing Packing::of(const StoredFormat &format) {
  return codecOf(format.code).packingOfStored(format);
}

Packing Packing::ofRounded(Code code) { return codecOf(code).packingOfRounded(); }

int64_t Packing::rowBytes(int64_t depth) const {
  device::RowLayout layout = codecOf(code).layout(*this);
  return layout.streamBytes(depth) + layout.trailerBytes;
}

std::string toText(const Packing &packing) {
  return fmt::format(R"({{"code": "{}", "scale_depth": {}, "zeros": {}}})", toString(packing.code),
                     packing.scaleDepth, packing.hasZeros);
}

Packing readPacking(const JsonValue &json) {
  Packing packing{readCode(json.at("code")), json.at("scale_depth").integer(),
                  json.at("zeros").boolean()};
  codecOf(packing.code).check(packing);
  return packing;
}

} // namespace mpk::quant
