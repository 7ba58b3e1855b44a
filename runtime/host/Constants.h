#ifndef MPK_RUNTIME_HOST_CONSTANTS_H
#define MPK_RUNTIME_HOST_CONSTANTS_H

#include "runtime/formats/WeightStore.h"
#include "runtime/host/Memory.h"
#include "runtime/program/Program.h"

namespace mpk {

/// Throws BadInput, by name, unless `weights` has this one, or those that it is derived from, with
/// the right type and shape.
void checkWeight(const Buffer &buffer, const WeightStore &weights);
void checkWeights(const Program &program, const WeightStore &weights);

/// Of a weight that is shared out, the part of that `gpu`.
DeviceMemory uploadWeight(const Device &device, const Buffer &buffer, const WeightStore &weights,
                          int64_t gpu);

/// For sequences of up to so many positions.
DeviceMemory uploadRotaryTable(const Device &device, const Buffer &buffer, int64_t positions);

} // namespace mpk

#endif
