#include "runtime/vgpu/timed/MemorySystem.h"

namespace mpk::vgpu {
namespace {

U32 bytesOf(U8 sectors) { return kSectorBytes * U32(0x4332'3221'3221'2110 >> 4 * sectors & 0xf); }

U8 widened(U8 sectors, U8 sectorsPerFetch) {
  if (sectorsPerFetch == 1)
    return sectors;
  U8 pairs = (sectors | sectors >> 1) & 0b0101;
  return sectorsPerFetch == 2 ? 3 * pairs : 0xf;
}

Pipe pipeOf(double gigabytesPerSecond, const Timing &timing) {
  return Pipe(1e3 * gigabytesPerSecond / timing.clockMegahertz);
}

} // namespace

MemorySystem::MemorySystem(const Timing &timing, U32 smCount, Counts &counts)
    : timing(timing), counts(counts), sms(smCount, {pipeOf(timing.smGigabytesPerSecond, timing),
                                                    pipeOf(timing.smGigabytesPerSecond, timing)}),
      l2Pipe(pipeOf(timing.l2GigabytesPerSecond, timing)),
      dram(pipeOf(timing.dramGigabytesPerSecond, timing)),
      link(pipeOf(timing.linkGigabytesPerSecond, timing)), placesOfWindows(kWindowCount) {
  l2.resize(U64(timing.l2Bytes));
}

void MemorySystem::beginLaunch(U64 l1Bytes) {
  l1Capacity = l1Bytes;
  for (Sm &sm : sms)
    sm.l1.resize(l1Bytes);
  signals.clear();
}

/// Addresses depend on what else the process has allocated, and times must not. So allocations are
/// numbered in the order of their first use, and each starts at a set of its own.
U64 MemorySystem::placeOf(U64 line) {
  constexpr U64 kLinesPerWindow = (U64(1) << kWindowBits) / kLineBytes;
  constexpr U64 kScatter = 0x9e3779b1;
  U32 &place = placesOfWindows[line / kLinesPerWindow % kWindowCount];
  if (place == 0)
    place = ++usedWindows;
  return place * kLinesPerWindow + (line + place * kScatter) % kLinesPerWindow;
}

/// Memory behaves as one queue: a request waits for as long as the bytes in flight take.
Cycle MemorySystem::queueCycles(Cycle cycle) { return dram.cyclesFor(fromDram.bytesAt(cycle)); }

/// When L2 has a line's `sectors` and has served the requests for it that came before.
Cycle MemorySystem::serve(const Request &request, U64 place, U8 sectors, U8 written,
                          Cycle busyCycles) {
  Caching caching = request.cost.caching;
  Cache::Line &line = l2.touch(place, request.cycle, caching.isEvictedFirst);
  Cycle start = std::max<Cycle>(request.cycle, line.freeAt);
  if (sectors & ~line.valid) {
    U8 fetched = widened(sectors, caching.sectorsPerFetch) & ~line.valid;
    Cycle read = dram.pass(request.cycle, bytesOf(fetched));
    start = std::max(start, read + Cycle(std::max(timing.dramCycles - timing.l2Cycles, 0.0)));
    fromDram.add(read + Cycle(timing.dramCycles), bytesOf(fetched));
    counts.dramBytesRead += bytesOf(fetched);
    untrimmedBytes += bytesOf(fetched);
    line.valid |= fetched;
  }
  // A dirty sector will be written back once, and is charged for that now.
  if (U32 bytes = bytesOf(written & ~line.dirty)) {
    dram.pass(request.cycle, bytes);
    counts.dramBytesWritten += bytes;
    line.valid |= written;
    line.dirty |= written;
  }
  line.freeAt = start + busyCycles;
  return start;
}

/// The pipes work side by side, and the slowest decides.
Cycle MemorySystem::finish(const Request &request, Cycle served, Pipe &port, U32 bytes,
                           double latency) {
  return std::max({served, port.pass(request.cycle, bytes), l2Pipe.pass(request.cycle, bytes)}) +
         Cycle(latency);
}

Cycle MemorySystem::roomInL1(U32 sm, Cycle cycle) {
  InFlight &waiting = sms[sm].waitingInL1;
  return waiting.bytesAt(cycle) < l1Capacity ? cycle : waiting.nextArrival();
}

MemorySystem::Loaded MemorySystem::load(const Request &request) {
  Sm &sm = sms[request.sm];
  const Cost &cost = request.cost;
  Cycle queued = request.cycle + queueCycles(request.cycle);
  Cycle done = request.cycle + Cycle(timing.l1Cycles);
  // A strong load must reach its line's home, as an atomic does. A weak one may find it nearer.
  double latency = cost.semantics.scope >= Scope::Gpu ? timing.atomicCycles : timing.l2Cycles;
  U32 moved = 0;
  U32 missedLines = 0;
  counts.requestedBytes += request.footprint.bytes;
  for (auto [number, sectors] : request.footprint.lines) {
    counts.sectorBytes += bytesOf(sectors);
    U64 place = placeOf(number);
    Cache::Line *near = cost.caching.fillsL1   ? &sm.l1.touch(place, request.cycle, false)
                        : cost.caching.readsL1 ? sm.l1.find(place)
                                               : nullptr;
    if (near && (sectors & near->valid)) {
      done = std::max<Cycle>(done, near->freeAt);
      sectors &= ~near->valid;
    }
    if (sectors == 0)
      continue;
    U32 bytes = bytesOf(sectors);
    Cycle served = serve(request, place, sectors, 0, bytes / kSectorBytes);
    Cycle arrival = std::max(queued, finish(request, served, sm.inbound, bytes, latency));
    if (near && cost.caching.fillsL1) {
      near->valid |= sectors;
      near->freeAt = arrival;
    }
    done = std::max(done, arrival);
    moved += bytes;
    ++missedLines;
  }
  if (cost.kind == Cost::Load && moved != 0)
    sm.waitingInL1.add(done, moved);
  if (cost.semantics.scope == Scope::None)
    counts.bytesReadBySm[request.sm] += moved;
  return {done, missedLines != 0};
}

void MemorySystem::store(const Request &request) {
  Sm &sm = sms[request.sm];
  Cycle done = request.cycle + queueCycles(request.cycle);
  counts.requestedBytes += request.footprint.bytes;
  for (auto [number, sectors] : request.footprint.lines) {
    U32 bytes = bytesOf(sectors);
    counts.sectorBytes += bytes;
    Cycle served = serve(request, placeOf(number), 0, sectors, bytes / kSectorBytes);
    done = std::max(done, finish(request, served, sm.outbound, bytes, timing.l2Cycles));
  }
  sm.writesDone = std::max(sm.writesDone, done);
}

Cycle MemorySystem::modify(const Request &request, U32 updates) {
  Sm &sm = sms[request.sm];
  Cycle done = request.cycle + queueCycles(request.cycle);
  counts.requestedBytes += request.footprint.bytes;
  // Lanes that name one word take turns.
  Cycle turns = std::max<U32>(updates * sizeof(U32) / request.footprint.bytes, 1);
  for (auto [number, sectors] : request.footprint.lines) {
    U32 bytes = bytesOf(sectors);
    counts.sectorBytes += bytes;
    Cycle served = serve(request, placeOf(number), sectors, sectors,
                         turns * Cycle(timing.atomicIntervalCycles));
    done = std::max(done, finish(request, served, sm.outbound, bytes, timing.atomicCycles));
  }
  sm.writesDone = std::max(sm.writesDone, done);
  return done;
}

Cycle MemorySystem::accessPeer(const Request &request) {
  Sm &sm = sms[request.sm];
  U32 bytes = 0;
  for (auto [number, sectors] : request.footprint.lines)
    bytes += bytesOf(sectors);
  counts.requestedBytes += request.footprint.bytes;
  counts.sectorBytes += bytes;
  counts.linkBytes += bytes;
  Cycle sent = std::max({request.cycle + queueCycles(request.cycle),
                         sm.outbound.pass(request.cycle, bytes), link.pass(request.cycle, bytes)});
  // A system fence's figure was taken after such writes, and so has their way there and back.
  if (request.cost.kind != Cost::Load)
    sm.writesDone = std::max(sm.writesDone, sent);
  return sent + timing.cyclesOf(timing.linkNanoseconds);
}

Cycle MemorySystem::release(U32 sm, Cycle cycle, Scope scope) {
  Cycle least = scope == Scope::System ? timing.cyclesOf(timing.systemFenceNanoseconds) : 0;
  return std::max(cycle, sms[sm].writesDone) +
         std::max({least, Cycle(timing.fenceCycles), queueCycles(cycle)});
}

} // namespace mpk::vgpu
