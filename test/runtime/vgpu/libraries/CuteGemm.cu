// C = A * transpose(B), for row-major bf16 A (M x K) and B (N x K), which follows A in memory.
// A block computes one tile of C. The test defines kM, kN, kK and kTile.

#include <cute/tensor.hpp>
#include <cutlass/arch/barrier.h>

using namespace cute;
using Element = bfloat16_t;
using Full = cutlass::arch::ClusterTransactionBarrier;
using Empty = cutlass::arch::ClusterBarrier;

constexpr int kDepth = 32;
constexpr int kStages = 2;
constexpr int kMathThreads = 128;

/// Rows are padded, as they would be against bank conflicts, so each needs its own bulk copy.
using StageLayout = Layout<Shape<Int<kTile>, Int<kDepth>>, Stride<Int<kDepth + 8>, _1>>;

struct Ring {
  alignas(16) Element a[kStages][cosize_v<StageLayout>];
  alignas(16) Element b[kStages][cosize_v<StageLayout>];
  Full::ValueType full[kStages];
  Empty::ValueType empty[kStages];
};

__device__ auto staged(Element *stage) { return make_tensor(make_smem_ptr(stage), StageLayout()); }

template <typename Tiles>
__device__ void load(Ring &ring, Tiles a, Tiles b) {
  for (int step = 0; step < kK / kDepth; ++step) {
    int stage = step % kStages;
    Empty::wait(&ring.empty[stage], (step / kStages + 1) % 2);
    Full::arrive_and_expect_tx(&ring.full[stage], 2 * kTile * kDepth * sizeof(Element));
    auto bulk = Copy_Traits<SM90_BULK_COPY_AUTO>().with(ring.full[stage]);
#pragma unroll 1
    for (int row = 0; row < kTile; ++row) {
      copy(bulk, a(row, _, step), staged(ring.a[stage])(row, _));
      copy(bulk, b(row, _, step), staged(ring.b[stage])(row, _));
    }
  }
}

template <typename Tile>
__device__ void multiply(Ring &ring, Tile c) {
  auto mma = make_tiled_mma(SM80_16x8x16_F32BF16BF16F32_TN(), Layout<Shape<_2, _2>>(),
                            cute::Tile<_32, _32, _16>());
  auto mine = mma.get_slice(threadIdx.x);
  auto copyA = make_tiled_copy_A(Copy_Atom<SM75_U32x4_LDSM_N, Element>(), mma);
  auto copyB = make_tiled_copy_B(Copy_Atom<SM75_U32x4_LDSM_N, Element>(), mma);
  auto myA = copyA.get_slice(threadIdx.x);
  auto myB = copyB.get_slice(threadIdx.x);
  auto a = mine.partition_fragment_A(staged(ring.a[0]));
  auto b = mine.partition_fragment_B(staged(ring.b[0]));
  auto sums = mine.partition_fragment_C(c);
  clear(sums);
  for (int step = 0; step < kK / kDepth; ++step) {
    int stage = step % kStages;
    Full::wait(&ring.full[stage], step / kStages % 2);
    copy(copyA, myA.partition_S(staged(ring.a[stage])), myA.retile_D(a));
    copy(copyB, myB.partition_S(staged(ring.b[stage])), myB.retile_D(b));
    cutlass::arch::fence_view_async_shared();
    Empty::arrive(&ring.empty[stage]);
    gemm(mma, a, b, sums);
  }
  copy(sums, mine.partition_C(c));
}

/// Four warps multiply, and a thread of the fifth loads.
extern "C" __global__ void test(float *product, const Element *operands) {
  __shared__ Ring ring;
  if (threadIdx.x == 0) {
    for (int stage = 0; stage < kStages; ++stage) {
      Full::init(&ring.full[stage], 1);
      Empty::init(&ring.empty[stage], kMathThreads);
    }
    cutlass::arch::fence_barrier_init();
  }
  __syncthreads();

  auto slabs = [](const Element *matrix, int index) {
    auto rows = make_tensor(make_gmem_ptr(matrix + index * kTile * kK),
                            Shape<Int<kTile>, Int<kK>>(), LayoutRight());
    return local_tile(rows, Shape<Int<kTile>, Int<kDepth>>(), make_coord(0, _));
  };
  auto c = make_tensor(make_gmem_ptr(product), Shape<Int<kM>, Int<kN>>(), LayoutRight());
  if (threadIdx.x < kMathThreads)
    multiply(ring,
             local_tile(c, Shape<Int<kTile>, Int<kTile>>(), make_coord(blockIdx.x, blockIdx.y)));
  else if (elect_one_sync())
    load(ring, slabs(operands, blockIdx.x), slabs(operands + kM * kK, blockIdx.y));
}
