#include "runtime/vgpu/check/Semantics.h"

#include "runtime/vgpu/decode/Emitter.h"

#include <algorithm>

namespace mpk::vgpu {

Semantics Semantics::of(std::string_view opcode) {
  std::vector<std::string_view> words = splitOpcode(opcode);
  auto has = [&](std::string_view word) { return std::ranges::count(words, word) != 0; };
  bool isFence = has("fence") || has("membar");
  bool both = has("acq_rel") || (isFence && !has("acquire") && !has("release"));

  Semantics semantics{.acquires = both || has("acquire"),
                      .releases = both || has("release"),
                      .isNonCoherent = has("nc") || has("ldu"),
                      .isReduction = has("red"),
                      .isCompareAndSwap = has("cas")};
  if (has("sys") || has("volatile"))
    semantics.scope = Scope::System;
  else if (has("cta") || has("cluster"))
    semantics.scope = Scope::Block;
  else if (has("gpu") || has("gl") || has("atom") || has("red"))
    semantics.scope = Scope::Gpu;
  return semantics;
}

} // namespace mpk::vgpu
