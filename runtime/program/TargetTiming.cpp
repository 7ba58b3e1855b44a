#include "runtime/program/TargetTiming.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace mpk {
namespace {

using vgpu::Timing;

struct Key {
  const char *name;
  double Timing::*member;
  double least;
  double most;
};

/// The read rate is the target's own.
constexpr Key kKeys[] = {
    {"boost_clock_mhz", &Timing::clockMegahertz, 100, 1e4},
    {"l2_bytes", &Timing::l2Bytes, 1 << 16, 1 << 30},
    {"l2_bandwidth_gb_per_s", &Timing::l2GigabytesPerSecond, 1, 1e6},
    {"per_sm_max_load_bandwidth_gb_per_s", &Timing::smGigabytesPerSecond, 1, 1e6},
    {"smem_latency_cycles", &Timing::sharedCycles, 1, 1e3},
    {"l1_hit_latency_cycles", &Timing::l1Cycles, 1, 1e3},
    {"l2_hit_latency_cycles", &Timing::l2Cycles, 1, 1e5},
    {"dram_latency_cycles", &Timing::dramCycles, 1, 1e5},
    {"global_atomic_latency_cycles", &Timing::atomicCycles, 1, 1e5},
    {"global_atomic_interval_cycles", &Timing::atomicIntervalCycles, 0, 1e3},
    {"release_fence_gpu_scope_cycles", &Timing::fenceCycles, 1, 1e5},
    {"tma_extra_latency_cycles", &Timing::bulkCopyCycles, 0, 1e5},
    {"mma_m16n8k16_latency_cycles", &Timing::mmaCycles, 1, 1e3},
    {"mma_m16n8k16_issue_interval_cycles_per_tensor_core", &Timing::mmaIntervalCycles, 1, 1e2},
    {"release_fence_sys_scope_ns", &Timing::systemFenceNanoseconds, 1, 1e6},
    {"nvlink_bandwidth_achievable_per_direction_gb_per_s", &Timing::linkGigabytesPerSecond, 1, 1e6},
    {"nvlink_latency_ns", &Timing::linkNanoseconds, 1, 1e6},
    {"launch_gap_stream_ns", &Timing::streamGapNanoseconds, 0, 1e6},
    {"launch_gap_graph_ns", &Timing::graphGapNanoseconds, 0, 1e6},
};

/// What is published of the cards other than the H100 and the H200.
struct Card {
  std::string_view name;
  double clockMegahertz;
  double l2Bytes;
  double l2GigabytesPerSecond;
  double sharedCycles;
  double l2Cycles;
  double dramCycles;
};

constexpr Card kCards[] = {
    {"a100", 1410, 41943040, 5350, 29, 205, 552},
    {"l4", 2040, 50331648, 1750, 30, 274, 625},
    {"l40s", 2520, 100663296, 5200, 30, 274, 625},
    {"rtx4090", 2520, 75497472, 4300, 30, 296, 636},
    {"rtx5090", 2407, 100663296, 6000, 33, 360, 936},
    {"b200", 1965, 132644864, 11200, 29, 295, 860},
};

/// What takes an H100 so many cycles takes as many at the new clock.
void changeClock(Timing &timing, double megahertz) {
  double speedUp = megahertz / timing.clockMegahertz;
  timing.clockMegahertz = megahertz;
  timing.smGigabytesPerSecond *= speedUp;
  timing.streamGapNanoseconds /= speedUp;
  timing.graphGapNanoseconds /= speedUp;
}

/// From `mpkc doctor --probe`.
constexpr Timing kH200 = {.l2Bytes = 62914560,
                          .l2GigabytesPerSecond = 11520,
                          .smGigabytesPerSecond = 243,
                          .l2Cycles = 277,
                          .dramCycles = 656,
                          .fenceCycles = 500,
                          .streamGapNanoseconds = 1520,
                          .graphGapNanoseconds = 580};

Timing builtInTiming(std::string_view name) {
  if (name == "h200")
    return kH200;
  Timing timing;
  for (const Card &card : kCards) {
    if (card.name != name)
      continue;
    changeClock(timing, card.clockMegahertz);
    timing.l2Bytes = card.l2Bytes;
    timing.l2GigabytesPerSecond = card.l2GigabytesPerSecond;
    timing.sharedCycles = card.sharedCycles;
    timing.l2Cycles = card.l2Cycles;
    timing.dramCycles = card.dramCycles;
  }
  return timing;
}

} // namespace

const Target *findBuiltIn(const Target &card) {
  std::string name;
  for (unsigned char letter : card.name)
    if (std::isalnum(letter))
      name += static_cast<char>(std::tolower(letter));
  for (const Target &known : builtInTargets())
    if (known.arch == card.arch && known.smCount == card.smCount &&
        name.find(known.name) != std::string::npos)
      return &known;
  return nullptr;
}

Timing timingOf(const Target &target) {
  const Target *known = findBuiltIn(target);
  Timing timing = target.timing.value_or(builtInTiming(known ? known->name : ""));
  if (target.gigabytesPerSecond != 0)
    timing.dramGigabytesPerSecond = static_cast<double>(target.gigabytesPerSecond);
  return timing;
}

std::optional<Timing> readTiming(const JsonValue &description, Timing timing) {
  bool saysAnything = false;
  for (const Key &key : kKeys) {
    std::optional<JsonValue> entry = description.find(key.name);
    if (!entry)
      continue;
    double value = figureOf(*entry).number();
    if (value < key.least || value > key.most)
      entry->refuse(fmt::format("expected {} to {}, found {}", key.least, key.most, value));
    if (key.member == &Timing::clockMegahertz)
      changeClock(timing, value);
    timing.*key.member = value;
    saysAnything = true;
  }
  return saysAnything ? std::optional(timing) : std::nullopt;
}

nlohmann::json toJson(const Timing &timing) {
  nlohmann::json keys;
  for (const Key &key : kKeys)
    keys[key.name] = timing.*key.member;
  return keys;
}

} // namespace mpk
