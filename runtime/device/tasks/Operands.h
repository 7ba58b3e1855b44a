// The place of each operand in a task's descriptor. Host and kernel share this file.

#ifndef MPK_RUNTIME_DEVICE_TASKS_OPERANDS_H
#define MPK_RUNTIME_DEVICE_TASKS_OPERANDS_H

namespace mpk::device {

struct EmbeddingOperands {
  enum : unsigned { kTable, kPositions, kOutput };
};

struct LinearOperands {
  enum : unsigned {
    kInput,
    kWeight,
    kBias,
    kNorm,
    kGate,
    kGateBias,
    kResidual,
    kOutput,
    kNormBias,
    kOrder
  };
};

struct ExpertsOperands {
  enum : unsigned { kInput, kWeight, kRouter, kResidual, kOutput };
};

struct AttentionOperands {
  enum : unsigned {
    kQuery,
    kKey,
    kValue,
    kQueryNorm,
    kKeyNorm,
    kRotary,
    kKeyCache,
    kValueCache,
    kPartials,
    kOutput
  };
};

struct AttentionMergeOperands {
  enum : unsigned { kPartials, kOutput };
};

struct NormOperands {
  enum : unsigned { kInput, kWeight, kBias, kResidual, kOutput };
};

struct PointwiseOperands {
  enum : unsigned { kInput, kFactor, kAddend, kOutput };
};

struct ExchangeOperands {
  enum : unsigned { kInput, kInbox, kBias, kResidual, kOutput };
};

struct CustomOperands {
  /// Of inputs, and of weights.
  static constexpr unsigned kMost = 4;
  enum : unsigned { kOutput, kFirstInput, kFirstWeight = kFirstInput + kMost };
};

struct FormulaOperands {
  static constexpr unsigned kMostInputs = 9;
  enum : unsigned { kOutput, kFirstInput };
};

struct PositionsOperands {
  enum : unsigned { kOutput };
};

struct ArgmaxOperands {
  enum : unsigned { kInput, kOutput };
};

} // namespace mpk::device

#endif
