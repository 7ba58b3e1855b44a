#include "runtime/vgpu/timed/MemorySystem.h"

#include <utility>

namespace mpk::vgpu {
namespace {

constexpr U64 kLinesPerWindow = (U64(1) << kWindowBits) / kLineBytes;
/// On an H100, tensor copies gave each SM 56 KB in a microsecond while all were copying.
constexpr double kBoxShareOfL2 = 0.77;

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
      halves(timing.farCycles > 0 ? 2 : 1), farCycles(Cycle(timing.farCycles)),
      missCycles(Cycle(std::max(timing.dramCycles - timing.farCycles / 2 - timing.l2Cycles, 0.0))),
      strongCycles(Cycle(std::max(timing.atomicCycles - timing.farCycles / 2, 1.0))),
      l2Pipe(pipeOf(timing.l2GigabytesPerSecond, timing)),
      boxPipe(pipeOf(kBoxShareOfL2 * timing.l2GigabytesPerSecond, timing)), dram(timing),
      link(pipeOf(timing.linkGigabytesPerSecond, timing)), placesOfWindows(kWindowCount) {
  for (Cache &half : halves)
    half.resize(U64(timing.l2Bytes) / halves.size());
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
  constexpr U64 kScatter = 0x9e3779b1;
  U32 &place = placesOfWindows[line / kLinesPerWindow % kWindowCount];
  if (place == 0)
    place = ++usedWindows;
  return place * kLinesPerWindow + (line + place * kScatter) % kLinesPerWindow;
}

MemorySystem::Route MemorySystem::routeTo(U64 place, U32 sm) const {
  Dram::Place inDram = dram.placeOf(place);
  U32 mask = halves.size() - 1;
  return {place, inDram, inDram.channel & mask, sm & mask};
}

/// When a line's home has its `sectors` and has served the requests for it that came before, and
/// the answer has come to the asker's half.
Cycle MemorySystem::serve(const Request &request, const Route &route, U8 sectors, U8 written,
                          Cycle busyCycles) {
  Caching caching = request.cost.caching;
  Cache::Line &line =
      halves[route.homeHalf].touch(route.place, request.cycle, caching.isEvictedFirst);
  Cycle start = std::max({request.cycle, Cycle(line.freeAt), dram.admitsAt(route.inDram.channel)});
  if (sectors & ~line.valid) {
    U8 fetched = widened(sectors, caching.sectorsPerFetch) & ~line.valid;
    start = std::max(start, dram.pass(route.inDram, request.cycle, bytesOf(fetched)) + missCycles);
    counts.dramBytesRead += bytesOf(fetched);
    untrimmedBytes += bytesOf(fetched);
    line.valid |= fetched;
  }
  // A dirty sector will be written back once, and is charged for that now.
  if (U32 bytes = bytesOf(written & ~line.dirty)) {
    dram.pass(route.inDram, request.cycle, bytes);
    counts.dramBytesWritten += bytes;
    line.valid |= written;
    line.dirty |= written;
  }
  line.freeAt = start + busyCycles;
  if (written && halves.size() > 1)
    if (Cache::Line *copy = halves[route.homeHalf ^ 1].find(route.place))
      copy->valid &= ~written;
  return start + crossingCycles(route);
}

/// The same for a weak load, which leaves a copy in its own half and may find one there.
Cycle MemorySystem::readNearest(const Request &request, const Route &route, U8 sectors) {
  Cycle busyCycles = bytesOf(sectors) / kSectorBytes;
  if (route.homeHalf == route.ownHalf)
    return serve(request, route, sectors, 0, busyCycles);
  Cache::Line &copy =
      halves[route.ownHalf].touch(route.place, request.cycle, request.cost.caching.isEvictedFirst);
  Cycle start = std::max<Cycle>(request.cycle, copy.freeAt);
  if (U8 missing = sectors & ~copy.valid) {
    start = std::max(start, serve(request, route, missing, 0, busyCycles));
    copy.valid |= widened(missing, request.cost.caching.sectorsPerFetch);
  }
  copy.freeAt = start + busyCycles;
  return start;
}

/// The pipes work side by side, and the slowest decides.
Cycle MemorySystem::finish(const Request &request, Cycle served, Pipe &port, U32 bytes,
                           Cycle latency) {
  return std::max({served, port.pass(request.cycle, bytes), l2Pipe.pass(request.cycle, bytes)}) +
         latency;
}

Cycle MemorySystem::fetchCode(U32 sm, U32 line, Cycle cycle) {
  // Allocations are placed from the second window on, which leaves the first for code.
  Route route = routeTo(line, sm);
  Cache::Line &held = halves[route.homeHalf].touch(route.place, cycle, false);
  Cycle start =
      held.valid ? dram.admitsAt(route.inDram.channel) : dram.idleAt(route.inDram.channel);
  Cycle latency = Cycle(timing.l2Cycles) + (held.valid ? 0 : missCycles) + crossingCycles(route);
  held.valid = 0xf;
  return std::max(cycle, start) + latency;
}

Cycle MemorySystem::roomInL1(U32 sm, Cycle cycle) {
  InFlight &waiting = sms[sm].waitingInL1;
  return waiting.bytesAt(cycle) < l1Capacity ? cycle : waiting.nextArrival();
}

MemorySystem::Loaded MemorySystem::load(const Request &request) {
  Sm &sm = sms[request.sm];
  const Cost &cost = request.cost;
  Cycle done = request.cycle + Cycle(timing.l1Cycles);
  // A strong load must reach its line's home, as an atomic does. A weak one may find it nearer.
  bool isStrong = cost.semantics.scope >= Scope::Gpu;
  U32 moved = 0;
  U32 missedLines = 0;
  counts.requestedBytes += request.footprint.bytes;
  for (auto [number, sectors] : request.footprint.lines) {
    counts.sectorBytes += bytesOf(sectors);
    U64 place = placeOf(number);
    U64 window = U64(1) << place / kLinesPerWindow % 64;
    Cache::Line *near = nullptr;
    if (cost.caching.fillsL1) {
      near = &sm.l1.touch(place, request.cycle, false);
      sm.windowsInL1 |= window;
    } else if (cost.caching.readsL1 && (sm.windowsInL1 & window)) {
      near = sm.l1.find(place);
    }
    if (near && (sectors & near->valid)) {
      done = std::max<Cycle>(done, near->freeAt);
      sectors &= ~near->valid;
    }
    if (sectors == 0)
      continue;
    U32 bytes = bytesOf(sectors);
    Route route = routeTo(place, request.sm);
    Cycle served = isStrong ? serve(request, route, sectors, 0, bytes / kSectorBytes)
                            : readNearest(request, route, sectors);
    Cycle arrival = finish(request, served, sm.inbound, bytes,
                           isStrong ? strongCycles : Cycle(timing.l2Cycles));
    if (near && cost.caching.fillsL1) {
      near->valid |= sectors;
      near->freeAt = arrival;
    }
    done = std::max(done, arrival);
    moved += bytes;
    ++missedLines;
  }
  if (moved != 0 && cost.kind != Cost::Prefetch && cost.kind != Cost::BulkPrefetch) {
    // What goes through L1 comes back in order.
    if (cost.kind != Cost::BulkLoad)
      done = sm.lastReturn = std::max(done, sm.lastReturn);
    if (!isStrong)
      sm.readsDone = std::max(sm.readsDone, done);
  }
  if (cost.kind == Cost::Load && moved != 0)
    sm.waitingInL1.add(done, moved);
  if (cost.semantics.scope == Scope::None)
    counts.bytesReadBySm[request.sm] += moved;
  return {done, missedLines != 0};
}

Cycle MemorySystem::passBox(Cycle cycle, U32 bytes) {
  return boxPipe.pass(cycle, bytes) + Cycle(timing.l2Cycles);
}

void MemorySystem::store(const Request &request) {
  Sm &sm = sms[request.sm];
  Cycle done = request.cycle;
  counts.requestedBytes += request.footprint.bytes;
  for (auto [number, sectors] : request.footprint.lines) {
    U32 bytes = bytesOf(sectors);
    counts.sectorBytes += bytes;
    Cycle served =
        serve(request, routeTo(placeOf(number), request.sm), 0, sectors, bytes / kSectorBytes);
    done = std::max(done, finish(request, served, sm.outbound, bytes, Cycle(timing.l2Cycles)));
  }
  sm.writesDone = std::max(sm.writesDone, done);
}

Cycle MemorySystem::modify(const Request &request, U32 updates) {
  Sm &sm = sms[request.sm];
  Cycle done = request.cycle;
  counts.requestedBytes += request.footprint.bytes;
  // Lanes that name one word take turns.
  Cycle turns = std::max<U32>(updates * sizeof(U32) / request.footprint.bytes, 1);
  for (auto [number, sectors] : request.footprint.lines) {
    U32 bytes = bytesOf(sectors);
    counts.sectorBytes += bytes;
    Cycle served = serve(request, routeTo(placeOf(number), request.sm), sectors, sectors,
                         turns * Cycle(timing.atomicIntervalCycles));
    done = std::max(done, finish(request, served, sm.outbound, bytes, strongCycles));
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
  Cycle sent = std::max(sm.outbound.pass(request.cycle, bytes), link.pass(request.cycle, bytes));
  // A system fence's figure was taken after such writes, and so has their way there and back.
  if (request.cost.kind != Cost::Load)
    sm.writesDone = std::max(sm.writesDone, sent);
  return sent + timing.cyclesOf(timing.linkNanoseconds);
}

Cycle MemorySystem::release(U32 sm, Cycle cycle, Scope scope) {
  Cycle least = scope == Scope::System ? timing.cyclesOf(timing.systemFenceNanoseconds) : 0;
  // Writes are flushed through every slice of L2, so that trip meets the longest queue.
  Cycle queued = 0;
  if (std::exchange(sms[sm].flushed, sms[sm].writesDone) != sms[sm].writesDone)
    queued = std::max(dram.allAdmitAt(), cycle) - cycle;
  return std::max(sms[sm].readsDone, std::max(cycle, sms[sm].writesDone) + queued) +
         std::max(least, Cycle(timing.fenceCycles));
}

} // namespace mpk::vgpu
