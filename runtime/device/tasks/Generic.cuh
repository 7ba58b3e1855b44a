#ifndef MPK_RUNTIME_DEVICE_TASKS_GENERIC_CUH
#define MPK_RUNTIME_DEVICE_TASKS_GENERIC_CUH

#include "runtime/device/tasks/Formula.cuh"

namespace mpk::device {

/// Consecutive threads that share a row.
template <U32 Size>
struct Team {
  static constexpr U32 kSize = Size;

  const TaskContext &context;

  MPK_DEVICE U32 lane() const { return context.thread % Size; }

  /// Gives every member the same bits. Above a warp's size, the whole block must call it.
  template <typename T, typename Combine>
  MPK_DEVICE T all(T value, Combine combine) const {
    if constexpr (Size > 1)
      ptx::syncWarp();
#pragma unroll
    for (U32 mask = smaller(Size, kWarpSize) / 2; mask > 0; mask /= 2)
      value = combine(value, exchange(value, mask));
    if constexpr (Size > kWarpSize) {
      auto *ofWarps = reinterpret_cast<T *>(context.shared);
      if (context.lane() == 0)
        ofWarps[context.warp()] = value;
      ptx::syncWarp();
      ptx::syncBlock();
      ofWarps += context.thread / Size * (Size / kWarpSize);
      value = ofWarps[0];
#pragma unroll
      for (U32 warp = 1; warp < Size / kWarpSize; ++warp)
        value = combine(value, ofWarps[warp]);
      ptx::syncBlock();
    }
    return value;
  }

private:
  template <typename T>
  static MPK_DEVICE T exchange(T value, U32 mask) {
    if constexpr (sizeof(T) == 8) {
      U64 bits = bitsAs<U64>(value);
      U64 high = ptx::exchangeXor(U32(bits >> 32), mask);
      return bitsAs<T>(high << 32 | ptx::exchangeXor(U32(bits), mask));
    } else if constexpr (sizeof(T) == 4) {
      return bitsAs<T>(ptx::exchangeXor(bitsAs<U32>(value), mask));
    } else {
      return T(ptx::exchangeXor(U32(value), mask));
    }
  }
};

/// Any formula, for the rows of tile 0 and the columns of tile 1. A team takes a row:
/// `Config::prepare` does what its columns share, reductions included, and `Config::finish` gives
/// one column. Neighbouring threads take neighbouring terms and columns.
template <typename Config>
struct GenericTask {
  static constexpr U32 kSharedBytes = kWarps * sizeof(U64);

  static MPK_DEVICE bool run(const TaskContext &context) {
    Tensors<Config> tensors(context);
    if (!context.awaitInputs())
      return false;
    Team<Config::kTeam> team{context};
    Range rows = Config::kOnStepRows ? context.rowsOfTile(0) : context.task.tile[0];
    constexpr bool kBlockMeets = Config::kReduces && Config::kTeam > kWarpSize;
#pragma unroll 1
    for (U32 first = rows.begin; first < rows.end; first += kThreads / Config::kTeam) {
      if (!kBlockMeets && first + context.warp() * kWarpSize / Config::kTeam >= rows.end)
        break;
      // A team without a row still takes part in exchanges, so it repeats the last.
      U32 row = first + context.thread / Config::kTeam;
      auto shared = Config::prepare(tensors, team, smaller(row, rows.end - 1));
      if (row < rows.end)
        fillRow(tensors, shared, row, context.task.tile[1], team.lane());
      ptx::syncWarp();
    }
    return true;
  }

private:
  /// All loads of a batch are issued before its first store.
  template <typename Shared>
  static MPK_DEVICE void fillRow(const Tensors<Config> &tensors, const Shared &shared, U32 row,
                                 Range columns, U32 lane) {
#pragma unroll 1
    for (U32 first = columns.begin + lane; first < columns.end;
         first += Config::kBatch * Config::kTeam) {
      decltype(Config::finish(tensors, shared, 0)) values[Config::kBatch];
#pragma unroll
      for (U32 i = 0; i < Config::kBatch; ++i)
        values[i] =
            Config::finish(tensors, shared, smaller(first + i * Config::kTeam, columns.end - 1));
#pragma unroll
      for (U32 i = 0; i < Config::kBatch; ++i)
        if (first + i * Config::kTeam < columns.end)
          tensors.store(row, first + i * Config::kTeam, values[i]);
    }
  }
};

} // namespace mpk::device

#endif
