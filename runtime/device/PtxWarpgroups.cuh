// The wrappers for `wgmma`, which all four warps of a warpgroup execute together. A product runs on
// after its instruction, and its sums may be used only once a wait has covered it.

#ifndef MPK_RUNTIME_DEVICE_PTXWARPGROUPS_CUH
#define MPK_RUNTIME_DEVICE_PTXWARPGROUPS_CUH

#include "runtime/device/Ptx.cuh"

namespace mpk::device::ptx {

/// Orders earlier accesses to sums and to a first operand in registers before later products.
MPK_DEVICE void fenceForProducts() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
MPK_DEVICE void commitProducts() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <U32 Groups>
MPK_DEVICE void awaitAllButLastProductGroups() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Groups) : "memory");
}

/// For each thread. It waits until other warps of the block have given up enough.
template <U32 Count>
MPK_DEVICE void raiseRegisters() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count) : "memory");
}
template <U32 Count>
MPK_DEVICE void lowerRegisters() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count) : "memory");
}

/// The compiler would otherwise carry from the low word into the high one.
MPK_DEVICE U64 join(U32 low, U32 high) {
  U64 both;
  asm("mov.b64 %0, {%1, %2};" : "=l"(both) : "r"(low), "r"(high));
  return both;
}

/// Keeps the compiler from moving a use of these across a fence or a wait.
template <typename Tile, U32 Tiles>
MPK_DEVICE void pin(Tile (&sums)[Tiles]) {
#pragma unroll
  for (Tile &tile : sums)
#pragma unroll
    for (float &value : tile.value)
      asm volatile("" : "+f"(value)::"memory");
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are numbers and string literals.
#define MPK_TILE(i)                                                                                \
  "+f"(sums[i].value[0]), "+f"(sums[i].value[1]), "+f"(sums[i].value[2]), "+f"(sums[i].value[3])
#define MPK_TILES(i) MPK_TILE(i), MPK_TILE(i + 1), MPK_TILE(i + 2), MPK_TILE(i + 3)
#define MPK_SUMS_32 MPK_TILES(0)
#define MPK_SUMS_64 MPK_SUMS_32, MPK_TILES(4)
#define MPK_SUMS_96 MPK_SUMS_64, MPK_TILES(8)
#define MPK_SUMS_128 MPK_SUMS_96, MPK_TILES(12)
#define MPK_NAMES_32 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define MPK_NAMES_64                                                                               \
  MPK_NAMES_32 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define MPK_NAMES_96                                                                               \
  MPK_NAMES_64 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define MPK_NAMES_128                                                                              \
  MPK_NAMES_96 ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define MPK_WGMMA_OF(type, columns, rest, ...)                                                     \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32." type "." type               \
               " {" MPK_NAMES_##columns "}, " rest ";"                                             \
               : MPK_SUMS_##columns                                                                \
               : __VA_ARGS__                                                                       \
               : "memory")
#define MPK_WGMMA(columns, rest, ...)                                                              \
  if constexpr (8 * Tiles == columns && IsF16)                                                     \
    MPK_WGMMA_OF("f16", columns, rest, __VA_ARGS__);                                               \
  else if constexpr (8 * Tiles == columns)                                                         \
  MPK_WGMMA_OF("bf16", columns, rest, __VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)

// NOLINTBEGIN(bugprone-branch-clone): the branches differ in their assembly's text.

/// sums[64][8 Tiles] += A B^T, for 16 columns of K. Both operands are descriptors of shared memory.
template <bool IsF16, typename Tile, U32 Tiles>
MPK_DEVICE void multiplyShared(Tile (&sums)[Tiles], U64 a, U64 b) {
  static_assert(Tiles % 4 == 0 && Tiles <= 16);
  MPK_WGMMA(32, "%16, %17, 1, 1, 1, 0, 0", "l"(a), "l"(b));
  MPK_WGMMA(64, "%32, %33, 1, 1, 1, 0, 0", "l"(a), "l"(b));
  MPK_WGMMA(96, "%48, %49, 1, 1, 1, 0, 0", "l"(a), "l"(b));
  MPK_WGMMA(128, "%64, %65, 1, 1, 1, 0, 0", "l"(a), "l"(b));
}

/// sums += A B, where each warp has its 16 rows of A in registers, and the rows of B run along K.
template <bool IsF16, typename Tile, U32 Tiles>
MPK_DEVICE void multiplyByTransposed(Tile (&sums)[Tiles], const Words<4> &a, U64 b) {
  static_assert(Tiles == 8 || Tiles == 16);
  MPK_WGMMA(64, "{%32, %33, %34, %35}, %36, 1, 1, 1, 1", "r"(a.word[0]), "r"(a.word[1]),
            "r"(a.word[2]), "r"(a.word[3]), "l"(b));
  MPK_WGMMA(128, "{%64, %65, %66, %67}, %68, 1, 1, 1, 1", "r"(a.word[0]), "r"(a.word[1]),
            "r"(a.word[2]), "r"(a.word[3]), "l"(b));
}

// NOLINTEND(bugprone-branch-clone)

} // namespace mpk::device::ptx

#endif
