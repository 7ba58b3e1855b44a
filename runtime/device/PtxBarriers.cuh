// The wrappers for mbarriers, and for the copies that complete on them.

#ifndef MPK_RUNTIME_DEVICE_PTXBARRIERS_CUH
#define MPK_RUNTIME_DEVICE_PTXBARRIERS_CUH

#include "runtime/device/Ptx.cuh"

namespace mpk::device::ptx {

#if __CUDA_ARCH__ >= 900
constexpr bool kHasBulkCopies = true;
#define MPK_MBARRIER_WAIT "mbarrier.try_wait"
#else
constexpr bool kHasBulkCopies = false;
#define MPK_MBARRIER_WAIT "mbarrier.test_wait"
#endif

MPK_DEVICE void initialiseBarrier(void *barrier, U32 arrivals) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(sharedAddress(barrier)), "r"(arrivals)
               : "memory");
}

/// Its bytes may then be used for something else.
MPK_DEVICE void retireBarrier(void *barrier) {
  asm volatile("mbarrier.inval.shared.b64 [%0];" ::"r"(sharedAddress(barrier)) : "memory");
}

/// Releases, within the block.
MPK_DEVICE void arrive(void *barrier) {
  asm volatile(
      "{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(sharedAddress(barrier))
      : "memory");
}

/// The same without a branch, after which the lanes would have to meet again.
MPK_DEVICE void arriveIf(bool wanted, void *barrier) {
  asm volatile("{ .reg .pred p; .reg .b64 state; setp.ne.u32 p, %1, 0;"
               " @p mbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(sharedAddress(barrier)),
               "r"(U32(wanted))
               : "memory");
}

/// Acquires, within the block. From sm_90 it may sleep for a while first.
MPK_DEVICE bool hasPhaseEnded(void *barrier, U32 parity) {
  U32 ended;
  asm volatile("{ .reg .pred p; " MPK_MBARRIER_WAIT ".parity.shared.b64 p, [%1], %2;"
               " selp.u32 %0, 1, 0, p; }"
               : "=r"(ended)
               : "r"(sharedAddress(barrier)), "r"(parity)
               : "memory");
  return ended != 0;
}
#undef MPK_MBARRIER_WAIT

/// Counts as the caller's arrival, once its earlier copyAsync calls have landed.
MPK_DEVICE void arriveAfterCopies(void *barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(sharedAddress(barrier))
               : "memory");
}

MPK_DEVICE void arriveExpectingBytes(void *barrier, U32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(sharedAddress(barrier)),
               "r"(bytes)
               : "memory");
}

/// `.shared::cta` needs PTX 8.6, and without it sm_120 brings a call.
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
#define MPK_BULK_DESTINATION "shared::cta"
#else
#define MPK_BULK_DESTINATION "shared::cluster"
#endif
MPK_DEVICE void copyBulk(void *destination, U64 source, U32 bytes, void *barrier, U64 policy) {
  asm volatile(
      "cp.async.bulk." MPK_BULK_DESTINATION
      ".global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, [%3], %4;" ::"r"(
          sharedAddress(destination)),
      "l"(source), "r"(bytes), "r"(sharedAddress(barrier)), "l"(policy)
      : "memory");
}
#undef MPK_BULK_DESTINATION

/// Copies the box whose first element is at a column and a row. What lies outside the matrix
/// becomes zeros.
MPK_DEVICE void copyBox(void *destination, U64 map, int column, int row, void *barrier) {
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0],"
               " [%1, {%2, %3}], [%4];" ::"r"(sharedAddress(destination)),
               "l"(map), "r"(column), "r"(row), "r"(sharedAddress(barrier))
               : "memory");
}

/// Acquires a tensor map that the host has written. PTX has this from 8.3 on.
MPK_DEVICE void acquireTensorMapSystem([[maybe_unused]] U64 map) {
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1203
  asm volatile("fence.proxy.tensormap::generic.acquire.sys [%0], 128;" ::"l"(map) : "memory");
#endif
}

/// Orders the ordinary accesses to global memory that the caller knows of before its bulk copies.
MPK_DEVICE void fenceGlobalForBulkCopies() {
  asm volatile("fence.proxy.async.global;" ::: "memory");
}

/// Orders the caller's own ordinary accesses to shared memory before later bulk copies.
MPK_DEVICE void fenceSharedForBulkCopies() {
  if constexpr (kHasBulkCopies)
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

MPK_DEVICE U32 loadSharedAcquireBlock(const void *word) {
  U32 value;
  asm volatile("ld.acquire.cta.shared.u32 %0, [%1];"
               : "=r"(value)
               : "r"(sharedAddress(word))
               : "memory");
  return value;
}

MPK_DEVICE void storeSharedReleaseBlock(void *word, U32 value) {
  asm volatile("st.release.cta.shared.u32 [%0], %1;" ::"r"(sharedAddress(word)), "r"(value)
               : "memory");
}

} // namespace mpk::device::ptx

#endif
