#ifndef MPK_RUNTIME_DEVICE_TASKS_POINTWISE_CUH
#define MPK_RUNTIME_DEVICE_TASKS_POINTWISE_CUH

#include "runtime/device/Elements.cuh"
#include "runtime/device/TaskContext.cuh"

namespace mpk::device {

/// output = activation(input) * factor + addend, for the columns of tile 0, where that fused into
/// no other task.
template <typename Config>
struct PointwiseTask {
  static constexpr U32 kSharedBytes = 0;

  static MPK_DEVICE bool run(const TaskContext &context) {
    if (!context.awaitInputs())
      return false;
    if constexpr (Config::kWritesNamedOutput)
      fillNamedOutput(context);
    else
      forEachValue(context, [&](U32 row, U32 column, float value) {
        storeElement<F32>(context.outputRow<Config>(Config::kOutput, row), column, value);
      });
    return true;
  }

private:
  template <typename Store>
  static MPK_DEVICE void forEachValue(const TaskContext &context, Store store) {
    Range columns = context.task.tile[0];
    Range rows = context.mappedRows<Config::kOnOutputRows>();
#pragma unroll 1
    for (U32 row = rows.begin + context.warp(); row < rows.end; row += kWarps) {
      U32 source = context.inputRow<Config>(row);
#pragma unroll 2
      for (U32 column = columns.begin + context.lane(); column < columns.end; column += kWarpSize) {
        float value = Config::Activation::apply(
            loadElement<F32>(context.row(Config::kInput, source), column));
        if constexpr (Config::kHasFactor)
          value *= loadElement<F32>(context.row(Config::kFactor, source), column);
        if constexpr (Config::kHasAddend)
          value += loadElement<F32>(context.row(Config::kAddend, source), column);
        store(row, column, value);
      }
    }
  }

  /// Nothing reads it on the device, so this reports a NaN, or a value too large for its type.
  static MPK_DEVICE void fillNamedOutput(const TaskContext &context) {
    NamedOutput output = context.namedOutput(Config::kOutput);
    if (output.address == 0)
      return;
    U32 firstWrongRow = kMaxRows;
    forEachValue(context, [&](U32 row, U32 column, float value) {
      U64 start = output.address + U64(row) * output.rowStride;
      float stored = value;
      if (output.type == NamedOutput::Type::F32) {
        storeElement<F32>(start, column, value);
      } else {
        bool isF16 = output.type == NamedOutput::Type::F16;
        U32 bits = isF16 ? ptx::narrowToF16(value) : encode<BF16>(value);
        ptx::storeHalfWord(start + U64(column) * 2, bits);
        stored = isF16 ? F16::unpack(bits, 0) : BF16::unpack(bits, 0);
      }
      if (!isFinite(ptx::asBits(stored)) && stored != value)
        firstWrongRow = smaller(firstWrongRow, row);
    });
    if (firstWrongRow != kMaxRows)
      refuse(context.launch, RefusalCode::NotFinite, firstWrongRow,
             1 + U32(context.address(Config::kOutput)));
  }
};

} // namespace mpk::device

#endif
