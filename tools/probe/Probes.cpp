#include "tools/probe/Probes.h"

#include "runtime/program/TargetTiming.h"
#include "support/Error.h"

#include <algorithm>

namespace mpk::probe {
namespace {

constexpr int64_t kMebibyte = 1 << 20;
constexpr int64_t kLargestMatrix = 1024 * kMebibyte;
constexpr U32 kMostSamples = 64;
constexpr U32 kIdleBlocks = 2;

int64_t scratchBytes(int64_t smCount) {
  return std::max(8 * kMebibyte, smCount * kMostSamples * kSampleStride);
}

double slowestCycles(const std::vector<Report> &reports) {
  return static_cast<double>(std::ranges::max(reports, {}, &Report::cycles).cycles);
}

double spanNanoseconds(const std::vector<Report> &reports) {
  return static_cast<double>(
      std::ranges::max(reports, {}, &Report::endNanoseconds).endNanoseconds -
      std::ranges::min(reports, {}, &Report::startNanoseconds).startNanoseconds);
}

double total(std::span<const Report> reports, U64 Report::*field) {
  double sum = 0;
  for (const Report &report : reports)
    sum += static_cast<double>(report.*field);
  return sum;
}

} // namespace

Probes::Probes(const Device &device)
    : device(device), smCount(device.gpu().target.smCount),
      bufferBytes(std::max(kLargestMatrix, smCount * kRegionBytes)), kernels(device),
      buffer(device, bufferBytes), scratch(device, scratchBytes(smCount)),
      counters(device, (smCount + 1) * kLineBytes), reports(device, smCount * sizeof(Report)) {
  // An idle card takes a while to reach its clock.
  std::vector<Report> spun;
  for (U32 spin = 0; spin < repeats(20, 1); ++spin)
    spun = run({"spin", 1, 32}, reports.address(), U64(repeats(20'000'000, 200'000)));
  megahertz = 1e3 * slowestCycles(spun) / spanNanoseconds(spun);
}

void Probes::clear(const DeviceMemory &memory, int64_t bytes) const {
  device.call("clearing memory", &Driver::memsetD8Async, memory.address(), 0, bytes,
              device.stream());
}

template <typename... Arguments>
std::vector<Report> Probes::run(const ProbeKernels::Launch &shape, Arguments... arguments) {
  std::vector<Report> reported(shape.blocks);
  clear(reports, shape.blocks * sizeof(Report));
  clear(counters, (smCount + 1) * kLineBytes);
  kernels.launch(shape, arguments...);
  reports.read(0, reported.data(), shape.blocks * sizeof(Report));
  if (total(reported, &Report::gaveUp) != 0)
    throw Failure("probe {} gave up waiting; is another program using the GPU?", shape.kernel);
  return reported;
}

void Probes::keepBusy() const {
  kernels.launch({"spin", 1, 32}, reports.address(), U64(repeats(10'000'000, 0)));
}

double Probes::launchGapNanoseconds(bool inGraph) {
  U32 count = repeats(200, 8);
  auto enqueue = [&] {
    for (U32 launch = 0; launch < count; ++launch)
      kernels.launch({"nothing", smCount, 32});
  };
  auto prelude = [&] {
    kernels.launch({"nothing", smCount, 32});
    keepBusy();
  };
  return 1e3 / count *
         (inGraph ? kernels.microsecondsInGraph(prelude, enqueue)
                  : kernels.microsecondsInStream(prelude, enqueue));
}

void Probes::launchMatrixVector(int64_t bytes) {
  if (matrixOffset + bytes > bufferBytes)
    matrixOffset = 0;
  kernels.launch({"matrixVector", bytes / kRowBytes / kRowsPerBlock, int64_t(32) * kRowsPerBlock},
                 buffer.address() + matrixOffset, scratch.address(), scratch.address() + kRowBytes);
  matrixOffset += bytes;
}

/// Twice its size is enough for the model. A card's replacement is less orderly.
void Probes::evictL2() {
  auto l2Bytes = static_cast<int64_t>(timingOf(device.gpu().target).l2Bytes);
  launchMatrixVector(device.gpu().isTimed ? std::min(2 * l2Bytes, kLargestMatrix) : kLargestMatrix);
}

double Probes::matrixVectorMicroseconds(int64_t mebibytes) {
  int64_t stages = repeats(64, 1);
  auto enqueue = [&] {
    for (int64_t stage = 0; stage < stages; ++stage)
      launchMatrixVector(mebibytes * kMebibyte);
  };
  return kernels.microsecondsInGraph([&] { keepBusy(); }, enqueue) / static_cast<double>(stages);
}

double Probes::latencyCycles(Level level) {
  constexpr U32 kSteps = 2048;
  constexpr U32 kStrideLines = 17;
  constexpr U32 kWordsPerLine = kLineBytes / sizeof(U64);
  // The ring for L2 is several times any L1, and that for DRAM is never gone round.
  U32 lines = level == Level::L1 ? 64 : level == Level::L2 ? 16384 : 32768;
  U64 base = scratch.address() + kMebibyte;
  std::vector<U64> ring(size_t(lines) * kWordsPerLine);
  for (U64 line = 0; line < lines; ++line)
    ring[line * kWordsPerLine] = base + (line + kStrideLines) % lines * kLineBytes;
  scratch.write(kMebibyte, ring.data(), ring.size() * sizeof(U64));
  if (level == Level::Dram)
    evictL2();
  U32 warmUpSteps = level == Level::Dram ? 8 : lines;
  return slowestCycles(run({"chase", 1, 1}, reports.address(), base, warmUpSteps, kSteps)) / kSteps;
}

double Probes::readRate(int64_t sms, U32 span, U32 stagger) {
  U32 rounds = repeats(1024, sms == 1 ? 64 : 16);
  auto read = [&](int64_t blocks, U32 count) {
    return run({"readL2", blocks, kReadThreads}, reports.address(), scratch.address(), span,
               stagger, count);
  };
  read(1, span / kReadRoundBytes + 1);
  read(sms, repeats(rounds, 0));
  return static_cast<double>(sms * rounds * kReadRoundBytes) / spanNanoseconds(read(sms, rounds));
}

double Probes::l2GigabytesPerSecond(int64_t sms) {
  return readRate(sms, 8 * kMebibyte, kReadRoundBytes);
}

double Probes::broadcastGigabytesPerSecond() { return readRate(smCount, 16 << 10, 0); }

double Probes::contendedAtomicCycles() {
  U32 rounds = repeats(256, 8);
  int64_t atomics = smCount * kReadThreads / 32 * rounds;
  return slowestCycles(run({"contend", smCount, kReadThreads}, reports.address(),
                           counters.address(), rounds)) /
         static_cast<double>(atomics);
}

double Probes::gridBarrierNanoseconds() {
  U32 rounds = repeats(2000, 32);
  return 1e3 / megahertz / rounds *
         slowestCycles(run({"gridBarrier", smCount, int64_t(32) * kStreamWarps, 0, true},
                           reports.address(), counters.address(), rounds));
}

bool Probes::supports(const Stream &stream) const {
  const Target &target = device.gpu().target;
  return smCount > (stream.isSeenFromIdleSms ? kIdleBlocks : 1) &&
         (!stream.isBulk || (target.arch >= 90 && stream.kibibytes << 10 < target.sharedBytes));
}

HandOvers Probes::handOvers(const Stream &stream) {
  U32 samples = repeats(kMostSamples, stream.kibibytes == 0 ? 16 : 3);
  auto bytesInFlight = static_cast<U32>(stream.kibibytes << 10);
  U32 idleBlocks = stream.isSeenFromIdleSms ? kIdleBlocks : 0;
  evictL2();
  std::vector<Report> all =
      run({stream.isBulk ? "besideBulkCopies" : "besideLoads", smCount, kBesideThreads,
           stream.isBulk ? bytesInFlight : 0, true},
          BesideParams{buffer.address(), scratch.address(), counters.address(),
                       reinterpret_cast<Report *>(reports.address()), bytesInFlight, samples,
                       idleBlocks});
  // A last block without a partner has timed no signals.
  auto observers = std::span(all).first(idleBlocks != 0 ? idleBlocks : smCount / 2 * 2);
  auto mean = [&](U64 Report::*field) {
    return 1e3 / megahertz * total(observers, field) /
           static_cast<double>(observers.size() * samples);
  };
  return {total(all, &Report::bytes) / spanNanoseconds(all),
          mean(&Report::dramLoad),
          mean(&Report::l2Load),
          mean(&Report::acquireLoad),
          mean(&Report::atomic),
          mean(&Report::fence),
          mean(&Report::storeAndFence),
          mean(&Report::signalThereAndBack) / 2,
          mean(&Report::gridBarrier)};
}

} // namespace mpk::probe
