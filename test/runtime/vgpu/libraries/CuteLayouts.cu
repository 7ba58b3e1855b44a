// D = A B for one warpgroup, with ordinary stores that fill shared memory through CuTe's layouts.
// A (64 x 64) and then B (kN x 64) are row-major in memory. The test defines kN and the kernels.

#include <cute/tensor.hpp>

using namespace cute;
using namespace cute::GMMA;

template <typename Operation, typename AtomOfA, typename AtomOfB, bool HasFragment>
__device__ void multiply(float *d, const float *operands) {
  using Element = typename MMA_Traits<Operation>::ValTypeA;
  __shared__ __align__(1024) Element roomOfA[64 * 64], roomOfB[kN * 64];
  auto a = make_tensor(make_smem_ptr(roomOfA), tile_to_shape(AtomOfA(), Shape<_64, _64>()));
  auto b = make_tensor(make_smem_ptr(roomOfB), tile_to_shape(AtomOfB(), Shape<Int<kN>, _64>()));
#pragma nounroll
  for (int index = threadIdx.x; index < (64 + kN) * 64; index += 128)
    (index < 64 * 64 ? a(index / 64, index % 64) : b(index / 64 - 64, index % 64)) =
        Element(operands[index]);
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();

  auto mma = make_tiled_mma(Operation());
  auto mine = mma.get_slice(threadIdx.x);
  auto out = mine.partition_C(make_tensor(d, Layout<Shape<_64, Int<kN>>, Stride<Int<kN>, _1>>()));
  auto sums = mine.make_fragment_C(out);
  auto left = mine.partition_fragment_A(a);
  if constexpr (HasFragment) {
    copy(mine.partition_A(a), left);
    for (int index = 0; index < size(left) / 2; ++index)
      warpgroup_fence_operand(recast<uint32_t>(left)(index));
  }
  for (int index = 0; index < size(sums); ++index)
    sums(index) = float(threadIdx.x);
  warpgroup_fence_operand(sums);
  warpgroup_arrive();
  gemm(mma, left, mine.partition_fragment_B(b), sums);
  warpgroup_commit_batch();
  warpgroup_wait<0>();
  warpgroup_fence_operand(sums);
  for (int index = 0; index < size(sums); ++index)
    out(index) = sums(index) - float(threadIdx.x);
}

#define KERNEL(name, ...)                                                                          \
  extern "C" __global__ void name(float *d, const float *operands) {                               \
    multiply<__VA_ARGS__>(d, operands);                                                            \
  }
