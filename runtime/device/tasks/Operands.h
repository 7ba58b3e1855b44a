// The place of each operand in a task's descriptor. Host and kernel share this file.

#ifndef MPK_RUNTIME_DEVICE_TASKS_OPERANDS_H
#define MPK_RUNTIME_DEVICE_TASKS_OPERANDS_H

namespace mpk::device {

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

} // namespace mpk::device

#endif
