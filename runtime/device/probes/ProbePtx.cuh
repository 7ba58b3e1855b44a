// The probes share no code with the task library, so that tuning it cannot move their figures.

#ifndef MPK_RUNTIME_DEVICE_PROBES_PROBEPTX_CUH
#define MPK_RUNTIME_DEVICE_PROBES_PROBEPTX_CUH

#include "runtime/device/probes/ProbeAbi.h"

#define MPK_PROBE_INLINE __attribute__((device, always_inline)) inline
#define MPK_PROBE_KERNEL(threads, blocks)                                                          \
  extern "C" __attribute__((global, launch_bounds(threads, blocks))) void

namespace mpk::probe {

/// Each wait gives up after so many tries, which take under a few seconds.
constexpr U32 kMostPolls = 1 << 18;

struct alignas(16) Quad {
  U32 word[4];

  MPK_PROBE_INLINE U32 folded() const { return word[0] ^ word[1] ^ word[2] ^ word[3]; }
};

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and string literals.
#define MPK_PROBE_REGISTER(Type, name, instruction, constraint)                                    \
  MPK_PROBE_INLINE Type name() {                                                                   \
    Type value;                                                                                    \
    asm volatile(instruction : constraint(value)::"memory");                                       \
    return value;                                                                                  \
  }
#define MPK_PROBE_LOAD(Type, name, instruction, constraint)                                        \
  MPK_PROBE_INLINE Type name(U64 address) {                                                        \
    Type value;                                                                                    \
    asm volatile(instruction : constraint(value) : "l"(address) : "memory");                       \
    return value;                                                                                  \
  }
#define MPK_PROBE_LOAD_QUAD(name, opcode)                                                          \
  MPK_PROBE_INLINE Quad name(U64 address) {                                                        \
    Quad v;                                                                                        \
    asm volatile(opcode ".v4.u32 {%0, %1, %2, %3}, [%4];"                                          \
                 : "=r"(v.word[0]), "=r"(v.word[1]), "=r"(v.word[2]), "=r"(v.word[3])              \
                 : "l"(address));                                                                  \
    return v;                                                                                      \
  }
// NOLINTEND(bugprone-macro-parentheses)

MPK_PROBE_REGISTER(U32, threadIndex, "mov.u32 %0, %%tid.x;", "=r")
MPK_PROBE_REGISTER(U32, blockIndex, "mov.u32 %0, %%ctaid.x;", "=r")
MPK_PROBE_REGISTER(U32, blockCount, "mov.u32 %0, %%nctaid.x;", "=r")
MPK_PROBE_REGISTER(U64, cycles, "mov.u64 %0, %%clock64;", "=l")
MPK_PROBE_REGISTER(U64, nanoseconds, "mov.u64 %0, %%globaltimer;", "=l")
MPK_PROBE_LOAD(U64, loadPointer, "ld.global.ca.u64 %0, [%1];", "=l")
MPK_PROBE_LOAD(U32, loadRelaxedGpu, "ld.relaxed.gpu.global.u32 %0, [%1];", "=r")
MPK_PROBE_LOAD(U32, loadAcquireGpu, "ld.acquire.gpu.global.u32 %0, [%1];", "=r")
MPK_PROBE_LOAD(U32, incrementRelaxedGpu, "atom.relaxed.gpu.global.add.u32 %0, [%1], 1;", "=r")
MPK_PROBE_LOAD_QUAD(loadStreaming, "ld.global.nc.L1::no_allocate")
MPK_PROBE_LOAD_QUAD(loadThroughL1, "ld.global.nc")
MPK_PROBE_LOAD_QUAD(loadFromL2, "ld.global.cg")

MPK_PROBE_INLINE void store(U64 address, U32 value) {
  asm volatile("st.global.u32 [%0], %1;" ::"l"(address), "r"(value) : "memory");
}

MPK_PROBE_INLINE void incrementReleaseGpu(U64 address) {
  asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(address) : "memory");
}

MPK_PROBE_INLINE void fenceGpu() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }
MPK_PROBE_INLINE void syncBlock() { asm volatile("bar.sync 0;" ::: "memory"); }

MPK_PROBE_INLINE float exchangeXor(float value, U32 laneMask) {
  asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, 0xffffffff;" : "+f"(value) : "r"(laneMask));
  return value;
}

/// `sum` plus the two products of the bf16 halves of `a` and `b`.
MPK_PROBE_INLINE float addProducts(float sum, U32 a, U32 b) {
  asm("fma.rn.f32 %0, %1, %2, %0;" : "+f"(sum) : "r"(a << 16), "r"(b << 16));
  asm("fma.rn.f32 %0, %1, %2, %0;" : "+f"(sum) : "r"(a & 0xffff0000), "r"(b & 0xffff0000));
  return sum;
}

/// The clock, read no sooner than `value` has arrived.
MPK_PROBE_INLINE U64 cyclesAfter(U32 value) {
  static __attribute__((shared)) volatile U32 sink;
  sink = value;
  return cycles();
}

/// Returns false if it gave up.
MPK_PROBE_INLINE bool awaitCounter(U64 counter, U32 target) {
#pragma unroll 1
  for (U32 polls = 0; polls < kMostPolls; ++polls)
    if (loadAcquireGpu(counter) >= target)
      return true;
  return false;
}

#if __CUDA_ARCH__ >= 900
MPK_PROBE_INLINE U32 sharedAddress(const void *pointer) {
  U64 address;
  asm("cvta.to.shared.u64 %0, %1;" : "=l"(address) : "l"(pointer));
  return U32(address);
}

MPK_PROBE_INLINE void initMbarrier(U32 mbarrier) {
  asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;" ::"r"(mbarrier) : "memory");
}

MPK_PROBE_INLINE void copyBulk(U32 to, U64 from, U32 bytes, U32 mbarrier) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%3], %2;"
               " cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
               " [%0], [%1], %2, [%3];" ::"r"(to),
               "l"(from), "r"(bytes), "r"(mbarrier)
               : "memory");
}

/// Returns false if it gave up.
MPK_PROBE_INLINE bool awaitMbarrier(U32 mbarrier, U32 parity) {
#pragma unroll 1
  for (U32 polls = 0; polls < kMostPolls; ++polls) {
    U32 isDone;
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2, 2000;"
                 " selp.u32 %0, 1, 0, p; }"
                 : "=r"(isDone)
                 : "r"(mbarrier), "r"(parity)
                 : "memory");
    if (isDone)
      return true;
  }
  return false;
}
#endif

} // namespace mpk::probe

#endif
