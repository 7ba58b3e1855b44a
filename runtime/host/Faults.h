// What the kernel recorded, in words.

#ifndef MPK_RUNTIME_HOST_FAULTS_H
#define MPK_RUNTIME_HOST_FAULTS_H

#include "runtime/device/Abi.h"
#include "runtime/program/Program.h"

#include <chrono>

namespace mpk {

std::string describe(const device::Fault &fault, const Program &program,
                     std::chrono::nanoseconds waitLimit);

// For the numbers that the kernel gives tasks and counters.
std::string nameOfTask(const Program &program, uint32_t number);
std::string nameOfCounter(const Program &program, uint32_t number);

/// `positions` are the most that a step may use.
std::string describe(const device::Refusal &refusal, const Program &program, int64_t positions,
                     std::span<const device::CacheGroup> cacheGroups);

/// Those that this program allows, in words for a user.
std::string_view causesOfNotFinite(const Program &program);
/// With those causes. `which` follows "the logits".
std::string describeNotFinite(const Program &program, std::string_view which);

} // namespace mpk

#endif
