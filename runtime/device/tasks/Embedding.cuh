#ifndef MPK_RUNTIME_DEVICE_TASKS_EMBEDDING_CUH
#define MPK_RUNTIME_DEVICE_TASKS_EMBEDDING_CUH

#include "runtime/device/Elements.cuh"
#include "runtime/device/TaskContext.cuh"

namespace mpk::device {

/// output[row] = table[token] * scale + positions[position], for the columns of tile 0. A caller's
/// embeddings stand in for the first term. Where each GPU has kShare rows of the table, the GPUs
/// give addends: one has the first term, and the first GPU the second.
template <typename Config>
struct EmbeddingTask {
  static constexpr U32 kSharedBytes = 0;

  static MPK_DEVICE bool run(const TaskContext &context) {
    if (!context.awaitInputs())
      return false;
    Range columns = context.task.tile[0];
    Range rows = context.mappedRows<false>();
    // A table row is cold, so a warp has all its loads of one part in flight together.
    constexpr U32 kBatch = 4;
    U32 parts = divideUp(columns.end - columns.begin, kBatch * kWarpSize);
#pragma unroll 1
    for (U32 item = rows.begin * parts + context.warp(); item < rows.end * parts; item += kWarps) {
      U32 row = item / parts;
      U32 first = columns.begin + (item - row * parts) * kBatch * kWarpSize + context.lane();
      const CallerStep &caller = context.launch.caller;
      U32 token = tokenOfRow(context.launch, context.step(), row);
      bool isFirstGpu = Config::kShare == 0 || context.launch.peers.gpu == 0;
      bool hasRow = isFirstGpu;
      if (Config::kShare != 0 && caller.embeddings == 0) {
        token -= context.launch.peers.gpu * Config::kShare;
        hasRow = token < Config::kShare;
        token = hasRow ? token : 0;
      }
      U64 source = caller.embeddings != 0 ? caller.embeddings + U64(token) * caller.embeddingStride
                                          : context.row(Config::kTable, token);
      U32 stride = caller.embeddings != 0 ? Config::Table::kBytes : context.task.innerStride[0];
      float scale = caller.embeddings != 0 ? 1 : Config::kScale;
      U64 destination = context.row(Config::kOutput, row);
      float values[kBatch];
#pragma unroll
      for (U32 i = 0; i < kBatch; ++i) {
        U32 column = smaller(first + i * kWarpSize, columns.end - 1);
        values[i] = loadElement<typename Config::Table>(source + U64(column) * stride, 0);
        if constexpr (Config::kScale != 1)
          values[i] *= scale;
        values[i] = hasRow ? values[i] : 0;
        if constexpr (kPresent<typename Config::Positions>)
          if (isFirstGpu)
            values[i] += loadElement<typename Config::Positions>(
                context.row(Config::kPositions, positionOfRow(context.step(), row)), column);
      }
#pragma unroll
      for (U32 i = 0; i < kBatch; ++i)
        if (first + i * kWarpSize < columns.end)
          storeElement<F32>(destination, first + i * kWarpSize, values[i]);
    }
    return true;
  }
};

} // namespace mpk::device

#endif
