#ifndef MPK_RUNTIME_VGPU_DECODE_ISA_H
#define MPK_RUNTIME_VGPU_DECODE_ISA_H

#include "runtime/vgpu/machine/Kernel.h"

/// For what handlers call: only inlined code is compiled for the handler's instruction set.
#define MPK_INLINE [[gnu::always_inline]] inline

#ifdef __x86_64__
#define MPK_TARGET(features) [[gnu::target(features)]]
#else
#define MPK_TARGET(features)
#endif

namespace mpk::vgpu {

/// The host's instruction sets. They run the same source and give the same bits.
enum class Isa { Baseline, Avx2, Avx512 };

/// The best that the processor has, and that MPK_VGPU_ISA allows if it is set.
Isa chooseIsa();

/// A handler, compiled once or for each instruction set.
struct Handlers {
  constexpr Handlers(Handler any) : byIsa{any, any, any} {}
  constexpr Handlers(Handler baseline, Handler avx2, Handler avx512)
      : byIsa{baseline, avx2, avx512} {}

  Handler operator[](Isa isa) const { return byIsa[size_t(isa)]; }

  std::array<Handler, 3> byIsa;
};

template <Handler Body>
const Op *runBaseline(Warp &warp, const Op *op, Mask lanes) {
  return Body(warp, op, lanes);
}

template <Handler Body>
MPK_TARGET("avx2,fma,f16c,bmi,bmi2")
const Op *runAvx2(Warp &warp, const Op *op, Mask lanes) {
  return Body(warp, op, lanes);
}

template <Handler Body>
MPK_TARGET("avx512f,avx512bw,avx512dq,avx512vl,fma,f16c,bmi,bmi2")
const Op *runAvx512(Warp &warp, const Op *op, Mask lanes) {
  return Body(warp, op, lanes);
}

/// `Body` must be MPK_INLINE.
template <Handler Body>
constexpr Handlers kVectorised(runBaseline<Body>, runAvx2<Body>, runAvx512<Body>);

} // namespace mpk::vgpu

#endif
