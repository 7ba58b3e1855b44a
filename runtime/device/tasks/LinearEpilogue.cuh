#ifndef MPK_RUNTIME_DEVICE_TASKS_LINEAREPILOGUE_CUH
#define MPK_RUNTIME_DEVICE_TASKS_LINEAREPILOGUE_CUH

#include "runtime/device/Elements.cuh"
#include "runtime/device/TaskContext.cuh"

namespace mpk::device {

/// What a decoder's linear task does with the sums of one output: its bias, activation, gate and
/// residual.
template <typename Config>
struct LinearEpilogue {
  using Row = typename Config::Row;
  /// Whether load() may come before the task's wait.
  static constexpr bool kReadsOnlyConstants = false;

  /// They are loaded early, to keep a round trip off the task's end.
  struct Inputs {
    float bias;
    float gateBias;
    float residual;
    /// What the sums are multiplied by first, if each weight row has one scale.
    float scale;
    float gateScale;
  };

  static MPK_DEVICE Inputs load(const TaskContext &context, U32 row, U32 column) {
    Inputs inputs = {};
    if constexpr (kPresent<typename Config::Bias>)
      inputs.bias = loadElement<typename Config::Bias>(context.address(Config::kBias), column);
    if constexpr (kPresent<typename Config::GateBias>)
      inputs.gateBias =
          loadElement<typename Config::GateBias>(context.address(Config::kGateBias), column);
    if constexpr (Config::kHasResidual)
      inputs.residual =
          loadElement<F32>(context.row(Config::kResidual, context.inputRow<Config>(row)), column);
    if constexpr (Row::kHasRowScale) {
      inputs.scale = Row::rowScale(context.row(Config::kWeight, column));
      if constexpr (Config::kHasGate)
        inputs.gateScale = Row::rowScale(context.row(Config::kGate, column));
    }
    return inputs;
  }

  /// `total(isUp, rowScale)` gives the output's sum. With a gate, `isUp` chooses between the two.
  template <typename Total>
  static MPK_DEVICE void store(const TaskContext &context, U32 row, U32 column,
                               const Inputs &inputs, Total total) {
    float value;
    if constexpr (Config::kHasGate)
      value = Config::Activation::apply(total(false, inputs.gateScale) + inputs.gateBias) *
              (total(true, inputs.scale) + inputs.bias);
    else
      value = Config::Activation::apply(total(false, inputs.scale) + inputs.bias);
    storeElement<typename Config::Output>(context.outputRow<Config>(Config::kOutput, row), column,
                                          value + inputs.residual);
  }
};

} // namespace mpk::device

#endif
