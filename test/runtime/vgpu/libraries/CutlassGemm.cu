// CUTLASS's own kernel for D = A B, all row-major, so A is K-major and B is MN-major. One warp
// copies through tensor maps, and two warpgroups multiply. The test defines kTile and kDepth.

// Its assertions would need `call`.
#undef assert
#define assert(condition)

#include <cuda/std/type_traits>

// CUTLASS's epilogues take these from the host's library, which NVRTC lacks.
namespace std {
using cuda::std::is_pointer_v;
using cuda::std::void_t;
} // namespace std

#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

using namespace cute;
using cutlass::arch::OpClassTensorOp;
using cutlass::arch::Sm90;
using cutlass::layout::RowMajor;
using BlockTile = Shape<Int<kTile>, Int<kTile>, Int<kDepth>>;
using OneBlock = Shape<_1, _1, _1>;

using Mainloop = cutlass::gemm::collective::CollectiveBuilder<
    Sm90, OpClassTensorOp, bfloat16_t, RowMajor, 8, bfloat16_t, RowMajor, 8, float, BlockTile,
    OneBlock, cutlass::gemm::collective::StageCount<3>,
    cutlass::gemm::KernelTmaWarpSpecializedCooperative>::CollectiveOp;
using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    Sm90, OpClassTensorOp, BlockTile, OneBlock, cutlass::epilogue::collective::EpilogueTileAuto,
    float, float, void, RowMajor, 1, float, RowMajor, 1,
    cutlass::epilogue::NoSmemWarpSpecialized>::CollectiveOp;
using Gemm = cutlass::gemm::kernel::GemmUniversal<Shape<int, int, int, int>, Mainloop, Epilogue>;

/// What host code would do, but for encoding the two maps. `facts` says where they lie.
extern "C" __global__ void prepare(Gemm::Params *params, unsigned *facts, const bfloat16_t *a,
                                   const bfloat16_t *b, float *d, int m, int n, int k) {
  Gemm::Params made{};
  made.problem_shape = {m, n, k, 1};
  made.hw_info.sm_count = 1;
  made.mainloop = Mainloop::to_underlying_arguments(made.problem_shape,
                                                    {a, {k, {}, 0}, b, {{}, n, 0}}, nullptr);
  made.epilogue = Epilogue::to_underlying_arguments(
      made.problem_shape, {{}, nullptr, {n, {}, 0}, d, {n, {}, 0}}, nullptr);
  made.scheduler = Gemm::TileScheduler::to_underlying_arguments(made.problem_shape, BlockTile(),
                                                                OneBlock(), made.hw_info, {});
  *params = made;
  facts[0] = (char *)params->mainloop.tma_load_a.get_tma_descriptor() - (char *)params;
  facts[1] = (char *)params->mainloop.tma_load_b.get_tma_descriptor() - (char *)params;
  facts[2] = Gemm::SharedStorageSize;
}

extern "C" __global__ void __launch_bounds__(Gemm::MaxThreadsPerBlock, 1)
    test(const __grid_constant__ Gemm::Params params) {
  extern __shared__ __align__(1024) char shared[];
  Gemm()(params, shared);
}
