// One wrapper per PTX instruction. Global memory is addressed by integer and touched only here, so
// the compiler cannot turn a load of data written in this launch into `ld.global.nc`.

#ifndef MPK_RUNTIME_DEVICE_PTX_CUH
#define MPK_RUNTIME_DEVICE_PTX_CUH

#include "runtime/device/Abi.h"

#ifdef __CUDACC_RTC__
#define MPK_DEVICE __device__ __forceinline__
#define MPK_SHARED __shared__
#else
#define MPK_DEVICE __attribute__((device, always_inline)) inline
#define MPK_SHARED __attribute__((shared))
#endif

namespace mpk::device {

/// Registers that move together.
template <U32 Count>
struct alignas(Count < 4 ? 4 * Count : 16) Words {
  U32 word[Count];
};

namespace ptx {

/// Volatile, so that what a task derives from it is not hoisted out of the queue's loop and kept
/// in registers through every other task.
MPK_DEVICE U32 threadIndex() {
  U32 index;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
  __builtin_assume(index < kThreads);
  return index;
}

/// The same, in any warp of the block.
MPK_DEVICE U32 anyThreadIndex() {
  U32 index;
  asm("mov.u32 %0, %%tid.x;" : "=r"(index));
  return index;
}

MPK_DEVICE U32 blockIndex() {
  U32 index;
  asm("mov.u32 %0, %%ctaid.x;" : "=r"(index));
  return index;
}

MPK_DEVICE U32 dynamicSharedBytes() {
  U32 bytes;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
  return bytes;
}

MPK_DEVICE U64 nanoseconds() {
  U64 time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

/// Tells the virtual GPU's checked mode what this warp is doing. ptxas drops it as dead code.
MPK_DEVICE void label(U32 value) {
  asm volatile("{ .reg .b32 vgpu_label; mov.b32 vgpu_label, %0; }" ::"r"(value));
}

/// The compiler must take it for a new value.
MPK_DEVICE U32 disguised(U32 value) {
  asm volatile("" : "+r"(value));
  return value;
}

template <U32 Count>
MPK_DEVICE void disguise(Words<Count> &words) {
#pragma unroll
  for (U32 &word : words.word)
    word = disguised(word);
}

/// Branches that begin or end with different keys share no code.
template <U32 Key>
MPK_DEVICE void keepApart() {
  asm volatile("// %0" ::"n"(Key));
}

/// Not even ptxas knows it, since it does not know that the grid has one dimension.
MPK_DEVICE U32 hiddenZero() {
  U32 zero = 0;
  asm volatile("mov.u32 %0, %%ctaid.y;" : "=r"(zero));
  return zero;
}

MPK_DEVICE U32 sharedAddress(const void *pointer) {
#ifdef __CUDACC_RTC__
  return static_cast<U32>(__cvta_generic_to_shared(pointer));
#else
  return static_cast<U32>(reinterpret_cast<U64>(pointer));
#endif
}

// Barriers and exchanges. Every lane of the warp must arrive.

/// For the threads that run tasks.
MPK_DEVICE void syncBlock() { asm volatile("bar.sync 0, %0;" ::"n"(kThreads) : "memory"); }
/// The same, where warps arrive at different instructions.
MPK_DEVICE void syncBlockApart() { asm volatile("barrier.sync 0, %0;" ::"n"(kThreads) : "memory"); }
/// For all of those but the last warp.
MPK_DEVICE void syncAllButLastWarp() {
  asm volatile("bar.sync 2, %0;" ::"n"(kThreads - kWarpSize) : "memory");
}
MPK_DEVICE void syncWarp() { asm volatile("bar.warp.sync 0xffffffff;" ::: "memory"); }

/// A block barrier that also tells whether any thread passed true.
MPK_DEVICE bool syncBlockAny(bool vote) {
  U32 any;
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; bar.red.or.pred p, 0, %2, p;"
               " selp.u32 %0, 1, 0, p; }"
               : "=r"(any)
               : "r"(U32(vote)), "n"(kThreads)
               : "memory");
  return any != 0;
}

/// The same with the loader too, which arrives at another instruction and so is not `.aligned`.
MPK_DEVICE bool syncAllWarpsAny(bool vote) {
  U32 any;
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; barrier.red.or.pred p, 1, p;"
               " selp.u32 %0, 1, 0, p; }"
               : "=r"(any)
               : "r"(U32(vote))
               : "memory");
  return any != 0;
}

MPK_DEVICE U32 ballot(bool vote) {
  U32 lanes;
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.ballot.b32 %0, p, 0xffffffff; }"
               : "=r"(lanes)
               : "r"(U32(vote)));
  return lanes;
}

MPK_DEVICE bool allLanes(bool vote) { return ballot(!vote) == 0; }

MPK_DEVICE U32 valueOfLane(U32 value, U32 lane) {
  asm volatile("shfl.sync.idx.b32 %0, %0, %1, 31, 0xffffffff;" : "+r"(value) : "r"(lane));
  return value;
}

MPK_DEVICE int greatestOfLanes(int value) {
  asm volatile("redux.sync.max.s32 %0, %0, 0xffffffff;" : "+r"(value));
  return value;
}

MPK_DEVICE U32 greatestOfLanes(U32 value) {
  asm volatile("redux.sync.max.u32 %0, %0, 0xffffffff;" : "+r"(value));
  return value;
}

MPK_DEVICE U32 sumOfLanes(U32 value) {
  asm volatile("redux.sync.add.u32 %0, %0, 0xffffffff;" : "+r"(value));
  return value;
}

MPK_DEVICE U32 exchangeXor(U32 value, U32 laneMask) {
  asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, 0xffffffff;" : "+r"(value) : "r"(laneMask));
  return value;
}

// Weak global accesses, ordered by the events around a task.

MPK_DEVICE U32 loadByte(U64 address) {
  U32 value;
  asm volatile("ld.global.u8 %0, [%1];" : "=r"(value) : "l"(address));
  return value;
}

MPK_DEVICE U32 loadHalfWord(U64 address) {
  U32 value;
  asm volatile("ld.global.u16 %0, [%1];" : "=r"(value) : "l"(address));
  return value;
}

MPK_DEVICE U32 loadWord(U64 address) {
  U32 value;
  asm volatile("ld.global.u32 %0, [%1];" : "=r"(value) : "l"(address));
  return value;
}

MPK_DEVICE U64 loadDoubleWord(U64 address) {
  U64 value;
  asm volatile("ld.global.u64 %0, [%1];" : "=l"(value) : "l"(address));
  return value;
}

MPK_DEVICE Words<2> loadPair(U64 address) {
  Words<2> v;
  asm volatile("ld.global.v2.u32 {%0, %1}, [%2];"
               : "=r"(v.word[0]), "=r"(v.word[1])
               : "l"(address));
  return v;
}

MPK_DEVICE Words<4> loadQuad(U64 address) {
  Words<4> v;
  asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.word[0]), "=r"(v.word[1]), "=r"(v.word[2]), "=r"(v.word[3])
               : "l"(address));
  return v;
}

MPK_DEVICE void storeByte(U64 address, U32 value) {
  asm volatile("st.global.u8 [%0], %1;" ::"l"(address), "r"(value));
}

MPK_DEVICE void storeHalfWord(U64 address, U32 value) {
  asm volatile("st.global.u16 [%0], %1;" ::"l"(address), "r"(value));
}

MPK_DEVICE void storeWord(U64 address, U32 value) {
  asm volatile("st.global.u32 [%0], %1;" ::"l"(address), "r"(value));
}

MPK_DEVICE void storeDoubleWord(U64 address, U64 value) {
  asm volatile("st.global.u64 [%0], %1;" ::"l"(address), "l"(value));
}

MPK_DEVICE void storePair(U64 address, U32 first, U32 second) {
  asm volatile("st.global.v2.u32 [%0], {%1, %2};" ::"l"(address), "r"(first), "r"(second));
}

MPK_DEVICE void storeQuad(U64 address, const U32 *words) {
  asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(words[0]),
               "r"(words[1]), "r"(words[2]), "r"(words[3]));
}

/// For data that is read once, so that it does not push activations and tables out of L2.
MPK_DEVICE U64 evictFirstPolicy() {
  U64 policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  return policy;
}

// Loads for data that nothing writes during the launch and that is read once. Without `wanted`,
// the registers keep their values.

MPK_DEVICE void streamIf(bool wanted, Words<4> &v, U64 address) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %5, 0;"
               " @p ld.global.nc.L1::no_allocate.L2::cache_hint.L2::128B.v4.u32 {%0, %1, %2, %3}, "
               "[%4], %6; }"
               : "+r"(v.word[0]), "+r"(v.word[1]), "+r"(v.word[2]), "+r"(v.word[3])
               : "l"(address), "r"(U32(wanted)), "l"(evictFirstPolicy()));
}

MPK_DEVICE void streamIf(bool wanted, Words<2> &v, U64 address) {
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %3, 0;"
      " @p ld.global.nc.L1::no_allocate.L2::cache_hint.L2::128B.v2.u32 {%0, %1}, [%2], %4; }"
      : "+r"(v.word[0]), "+r"(v.word[1])
      : "l"(address), "r"(U32(wanted)), "l"(evictFirstPolicy()));
}

/// For the same, but where neighbouring warps read the rest of the sector.
MPK_DEVICE void loadConstantIf(bool wanted, U32 &value, U64 address) {
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p ld.global.nc.u32 %0, [%1]; }"
               : "+r"(value)
               : "l"(address), "r"(U32(wanted)));
}

MPK_DEVICE void prefetchToL2(U64 address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

MPK_DEVICE void prefetchToL1(U64 address) {
  asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
}

// Strong accesses, named by ordering and scope.

MPK_DEVICE U32 loadAcquireGpu(U64 address) {
  U32 value;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
  return value;
}

MPK_DEVICE U32 loadAcquireSystem(U64 address) {
  U32 value;
  asm volatile("ld.acquire.sys.global.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
  return value;
}

MPK_DEVICE U32 loadRelaxedGpu(U64 address) {
  U32 value;
  asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
  return value;
}

MPK_DEVICE U32 loadRelaxedSystem(U64 address) {
  U32 value;
  asm volatile("ld.relaxed.sys.global.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
  return value;
}

MPK_DEVICE void storeRelaxedSystem(U64 address, U32 value) {
  asm volatile("st.relaxed.sys.global.u32 [%0], %1;" ::"l"(address), "r"(value) : "memory");
}

MPK_DEVICE void storeReleaseSystem(U64 address, U32 value) {
  asm volatile("st.release.sys.global.u32 [%0], %1;" ::"l"(address), "r"(value) : "memory");
}

MPK_DEVICE void storeRelaxedGpu(U64 address, U32 value) {
  asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" ::"l"(address), "r"(value) : "memory");
}

MPK_DEVICE U32 addRelaxedGpu(U64 address, U32 value) {
  asm volatile("atom.relaxed.gpu.global.add.u32 %0, [%1], %0;"
               : "+r"(value)
               : "l"(address)
               : "memory");
  return value;
}

/// Returns the old count. After `last`, the counter starts again at zero.
MPK_DEVICE U32 countRelaxedGpu(U64 address, U32 last) {
  asm volatile("atom.relaxed.gpu.global.inc.u32 %0, [%1], %0;"
               : "+r"(last)
               : "l"(address)
               : "memory");
  return last;
}

MPK_DEVICE void incrementReleaseGpu(U64 address) {
  asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(address) : "memory");
}

MPK_DEVICE void incrementRelaxedGpu(U64 address) {
  asm volatile("red.relaxed.gpu.global.add.u32 [%0], 1;" ::"l"(address) : "memory");
}

MPK_DEVICE void incrementRelaxedSystem(U64 address) {
  asm volatile("red.relaxed.sys.global.add.u32 [%0], 1;" ::"l"(address) : "memory");
}

MPK_DEVICE void setSharedBitsRelaxedBlock(U32 *word, U32 bits) {
  asm volatile("red.relaxed.cta.shared.or.b32 [%0], %1;" ::"r"(sharedAddress(word)), "r"(bits)
               : "memory");
}

/// Returns the old count.
MPK_DEVICE U32 incrementSharedRelaxedBlock(U32 *word) {
  U32 old;
  asm volatile("atom.relaxed.cta.shared.add.u32 %0, [%1], 1;"
               : "=r"(old)
               : "r"(sharedAddress(word))
               : "memory");
  return old;
}

MPK_DEVICE void raiseSharedRelaxedBlock(U32 *word, U32 least) {
  asm volatile("red.relaxed.cta.shared.max.u32 [%0], %1;" ::"r"(sharedAddress(word)), "r"(least)
               : "memory");
}

MPK_DEVICE void fenceAcquireReleaseGpu() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }
MPK_DEVICE void fenceAcquireReleaseSystem() { asm volatile("fence.acq_rel.sys;" ::: "memory"); }

MPK_DEVICE U32 compareAndSwapRelaxedGpu(U64 address, U32 expected, U32 desired) {
  U32 old;
  asm volatile("atom.relaxed.gpu.global.cas.b32 %0, [%1], %2, %3;"
               : "=r"(old)
               : "l"(address), "r"(expected), "r"(desired)
               : "memory");
  return old;
}

// Asynchronous copies. A wait covers the caller's own copies; other readers need a barrier too.

/// Fills 16 bytes of shared memory: `bytes` of them from `source`, the rest with zeros.
/// It takes no L2 policy: ptxas 13.0 can turn that into an instruction that is illegal on sm_90.
MPK_DEVICE void copyAsync(void *destination, U64 source, U32 bytes = 16) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(sharedAddress(destination)),
               "l"(source), "r"(bytes)
               : "memory");
}

/// The same for 4 or 8 bytes that nothing writes during the launch, since they pass through L1.
template <U32 Bytes>
MPK_DEVICE void copyConstantAsync(void *destination, U64 source) {
  asm volatile(
      "cp.async.ca.shared.global.L2::128B [%0], [%1], %2;" ::"r"(sharedAddress(destination)),
      "l"(source), "n"(Bytes)
      : "memory");
}

MPK_DEVICE void commitCopies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
MPK_DEVICE void awaitAllCopies() { asm volatile("cp.async.wait_all;" ::: "memory"); }
MPK_DEVICE void awaitAllButLastCopyGroup() { asm volatile("cp.async.wait_group 1;" ::: "memory"); }

template <U32 Groups>
MPK_DEVICE void awaitAllButLastCopyGroups() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Groups) : "memory");
}

// Tensor cores. Lane 8m + r gives the address of row r of matrix m, and a row is 16 bytes.

MPK_DEVICE Words<2> loadTwoMatrices(const void *row) {
  Words<2> v;
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
               : "=r"(v.word[0]), "=r"(v.word[1])
               : "r"(sharedAddress(row))
               : "memory");
  return v;
}

MPK_DEVICE Words<4> loadFourMatrices(U32 row) {
  Words<4> v;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.word[0]), "=r"(v.word[1]), "=r"(v.word[2]), "=r"(v.word[3])
               : "r"(row)
               : "memory");
  return v;
}

MPK_DEVICE Words<4> loadFourMatricesTransposed(U32 row) {
  Words<4> v;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.word[0]), "=r"(v.word[1]), "=r"(v.word[2]), "=r"(v.word[3])
               : "r"(row)
               : "memory");
  return v;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a name and a string literal.
#define MPK_DEFINE_MMA(name, form)                                                                 \
  MPK_DEVICE void name(float (&sum)[4], const Words<4> &a, const Words<2> &b) {                    \
    asm volatile("mma.sync.aligned." form ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9},"     \
                 " {%0, %1, %2, %3};"                                                              \
                 : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])                          \
                 : "r"(a.word[0]), "r"(a.word[1]), "r"(a.word[2]), "r"(a.word[3]), "r"(b.word[0]), \
                   "r"(b.word[1]));                                                                \
  }
// NOLINTEND(bugprone-macro-parentheses)
MPK_DEFINE_MMA(mmaBf16, "m16n8k16.row.col.f32.bf16.bf16")
MPK_DEFINE_MMA(mmaF16, "m16n8k16.row.col.f32.f16.f16")
MPK_DEFINE_MMA(mmaTf32, "m16n8k8.row.col.f32.tf32.tf32")
#undef MPK_DEFINE_MMA

// Conversions and arithmetic.

MPK_DEVICE U32 countBits(U32 bits) {
  asm("popc.b32 %0, %0;" : "+r"(bits));
  return bits;
}

MPK_DEVICE U32 lowestBit(U32 bits) { return countBits(~bits & (bits - 1)); }

/// bits & mask | others, which the compiler makes two instructions if both are constants.
MPK_DEVICE U32 maskAndSet(U32 bits, U32 mask, U32 others) {
  U32 result;
  asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(result) : "r"(bits), "r"(mask), "r"(others));
  return result;
}

MPK_DEVICE float asFloat(U32 bits) {
  float value;
  asm("mov.b32 %0, %1;" : "=f"(value) : "r"(bits));
  return value;
}

MPK_DEVICE U32 asBits(float value) {
  U32 bits;
  asm("mov.b32 %0, %1;" : "=r"(bits) : "f"(value));
  return bits;
}

MPK_DEVICE U32 packBf16(float low, float high) {
  U32 bits;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  return bits;
}

/// Rounds towards zero, so that no finite value becomes infinite.
MPK_DEVICE U32 packBf16Truncating(float low, float high) {
  U32 bits;
  asm("cvt.rz.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  return bits;
}

/// A value that is out of range becomes NaN, as x * 0 + x makes of an infinity and of nothing else.
MPK_DEVICE U32 packF16OrNan(float low, float high) {
  U32 bits;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  asm("fma.rn.f16x2 %0, %0, %1, %0;" : "+r"(bits) : "r"(0));
  return bits;
}

MPK_DEVICE unsigned short narrowToF16(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

MPK_DEVICE float widenF16(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

MPK_DEVICE U32 roundToTf32(float value) {
  U32 bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
  return bits;
}

/// The kernel is compiled without contraction, so that two bodies of one task round alike. Fused
/// multiply-adds are therefore spelled out.
MPK_DEVICE float fma(float a, float b, float c) {
  asm("fma.rn.f32 %0, %1, %2, %0;" : "+f"(c) : "f"(a), "f"(b));
  return c;
}

MPK_DEVICE U32 fmaBf16Pair(U32 a, U32 b, U32 c) {
  U32 result;
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  return result;
}

MPK_DEVICE float max(float a, float b) {
  asm("max.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

// These are within two units in the last place. The exact forms would bring a call.

MPK_DEVICE float exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// Near 1, only its absolute error is that small.
MPK_DEVICE float log2(float x) {
  asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

MPK_DEVICE float reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

MPK_DEVICE float inverseSqrt(float x) {
  asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

} // namespace ptx
} // namespace mpk::device

#endif
