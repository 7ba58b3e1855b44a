#include "runtime/vgpu/instructions/Lanewise.h"

namespace mpk::vgpu {

Decode plainDecoder(Handlers handlers, Type result, std::span<const Type> sources) {
  return [=](Emitter &emitter) {
    emitter.expectOperands(1 + sources.size());
    Values values;
    for (Type type : sources)
      values.push_back(emitter.source(1 + values.size(), type));
    emitter.emit(handlers, {emitter.result(0, result)}, values);
  };
}

} // namespace mpk::vgpu
