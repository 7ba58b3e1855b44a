// What GPUs give each other. A send stores a tile into this GPU's slot of an inbox on every GPU,
// and the task that receives it reads all slots of its own.

#ifndef MPK_RUNTIME_DEVICE_TASKS_EXCHANGE_CUH
#define MPK_RUNTIME_DEVICE_TASKS_EXCHANGE_CUH

#include "runtime/device/Elements.cuh"
#include "runtime/device/TaskContext.cuh"

namespace mpk::device {

/// The columns of tile 0 in each of a task's rows, dealt to the threads in turn.
template <typename Config>
class ExchangedTile {
public:
  struct Element {
    U32 row;
    U32 column;
  };

  explicit MPK_DEVICE ExchangedTile(const TaskContext &context)
      : context(context), width(context.task.tile[0].end - context.task.tile[0].begin),
        rows(context.mappedRows<Config::kOnOutputRows>()) {}

  MPK_DEVICE U32 size() const { return width * (rows.end - rows.begin); }
  MPK_DEVICE Element operator[](U32 index) const {
    return {rows.begin + index / width, context.task.tile[0].begin + index % width};
  }

  /// An inbox's descriptor has the offset of its first slot in a workspace.
  MPK_DEVICE U64 slotRow(U64 workspace, U32 sender, U32 row) const {
    return workspace + sender * context.launch.peers.slotBytes + context.row(Config::kInbox, row);
  }

  /// Waits for the inputs, then calls `visit(row, column, values)` with what each GPU sent of
  /// each of this thread's elements. Returns what a task does.
  template <typename Visit>
  static MPK_DEVICE bool forEachReceived(const TaskContext &context, Visit visit) {
    if (!context.awaitInputs())
      return false;
    ExchangedTile tile(context);
#pragma unroll 1
    for (U32 index = context.thread; index < tile.size(); index += kThreads) {
      auto [row, column] = tile[index];
      float values[kGpus];
#pragma unroll
      for (U32 sender = 0; sender < kGpus; ++sender)
        values[sender] =
            loadElement<F32>(tile.slotRow(context.launch.peers.own, sender, row), column);
      visit(row, column, values);
    }
    return true;
  }

  static MPK_DEVICE float residual(const TaskContext &context, U32 row, U32 column) {
    return Config::kHasResidual ? loadElement<F32>(context.row(Config::kResidual, row), column) : 0;
  }

private:
  const TaskContext &context;
  U32 width;
  Range rows;
};

template <typename Config>
struct SendTask {
  static constexpr U32 kSharedBytes = 0;

  static MPK_DEVICE bool run(const TaskContext &context) {
    if (!context.awaitInputs())
      return false;
    constexpr U32 kBatch = 4;
    const Peers &peers = context.launch.peers;
    ExchangedTile<Config> tile(context);
#pragma unroll 1
    for (U32 first = context.thread; first < tile.size(); first += kBatch * kThreads) {
      float values[kBatch];
#pragma unroll
      for (U32 i = 0; i < kBatch; ++i) {
        auto [row, column] = tile[smaller(first + i * kThreads, tile.size() - 1)];
        values[i] = loadElement<F32>(context.row(Config::kInput, row), column);
      }
#pragma unroll
      for (U32 i = 0; i < kBatch; ++i) {
        if (first + i * kThreads >= tile.size())
          break;
        auto [row, column] = tile[first + i * kThreads];
#pragma unroll
        for (U32 gpu = 0; gpu < kGpus; ++gpu)
          storeElement<F32>(tile.slotRow(peers.workspaces[gpu], peers.gpu, row), column, values[i]);
      }
    }
    return true;
  }
};

/// output = the slots' sum in the order of their GPUs + bias + residual, so all GPUs get one
/// result.
template <typename Config>
struct ReduceTask {
  static constexpr U32 kSharedBytes = 0;

  static MPK_DEVICE bool run(const TaskContext &context) {
    using Tile = ExchangedTile<Config>;
    return Tile::forEachReceived(context, [&](U32 row, U32 column, float (&values)[kGpus]) {
      float sum = values[0];
#pragma unroll
      for (U32 sender = 1; sender < kGpus; ++sender)
        sum += values[sender];
      if constexpr (kPresent<typename Config::Bias>)
        sum += loadElement<typename Config::Bias>(context.address(Config::kBias), column);
      storeElement<F32>(context.row(Config::kOutput, row), column,
                        sum + Tile::residual(context, row, column));
    });
  }
};

/// output = the slots side by side, cut to its width, + residual.
template <typename Config>
struct GatherTask {
  static constexpr U32 kSharedBytes = 0;

  static MPK_DEVICE bool run(const TaskContext &context) {
    using Tile = ExchangedTile<Config>;
    return Tile::forEachReceived(context, [&](U32 row, U32 column, float (&values)[kGpus]) {
#pragma unroll
      for (U32 sender = 0; sender < kGpus; ++sender)
        if (U32 place = sender * Config::kShare + column; place < Config::kWidth)
          values[sender] += Tile::residual(context, row, place);
#pragma unroll
      for (U32 sender = 0; sender < kGpus; ++sender)
        if (U32 place = sender * Config::kShare + column; place < Config::kWidth)
          storeElement<F32>(context.outputRow<Config>(Config::kOutput, row), place, values[sender]);
    });
  }
};

} // namespace mpk::device

#endif
