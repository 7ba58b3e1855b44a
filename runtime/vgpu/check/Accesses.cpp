// The checker's judgement of memory accesses.

#include "runtime/vgpu/check/Checker.h"
#include "runtime/vgpu/instructions/Access.h"
#include "runtime/vgpu/machine/Block.h"

namespace mpk::vgpu {
namespace {

U64 offsetOf(const Checker::Extent &extent) { return windowOffset(extent.address); }

/// NVIDIA's compiler widens three neighbouring loads to a vector of four, and ignores the extra
/// element. These are the bytes of its granule that such a load ignores.
ByteMask ignoredBytes(const OpInfo &info, const Checker::Extent &extent) {
  if (!info.opcode.starts_with("ld.") || info.usedResults == 0)
    return 0;
  ByteMask ignored = 0;
  for (U32 byte = 0; byte < extent.bytes; ++byte)
    if ((info.usedResults >> (byte * info.resultCount / extent.bytes) & 1) == 0)
      ignored |= 1 << (extent.address + byte) % kGranuleBytes;
  return ignored;
}

Mask lanesHolding(const Row &row, U32 value) {
  return __builtin_reduce_or(Lanes(loadAs<Lanes>(&row) == value) & loadAs<Lanes>(kLaneBit.data()));
}

} // namespace

Checker::Extent Checker::extentOf(const Warp &warp, const Op *op, int lane, const Access &access) {
  Place place = locate(warp, op, lane, access);
  U64 address = wideSource(warp, op, access.slot, lane) + access.displacement;
  return {place.space, place.space == Space::Global ? address : place.offset, access.bytes};
}

Shadow &Checker::shadowOf(BlockState &state, const Extent &extent) {
  if (extent.space == Space::Shared)
    return state.shared;
  if (U64 window = extent.address >> kWindowBits; window != recentShadow.first)
    recentShadow = {window, &shadowsByWindow[window]};
  return *recentShadow.second;
}

bool Checker::isConstant(const Launch &launch, const Extent &extent) {
  return extent.space == Space::Global && launch.monitor &&
         launch.monitor->isConstant(extent.address);
}

void Checker::access(Warp &warp, const Op *op, Mask lanes, const Access &access) {
  if (access.space == Space::Param || access.space == Space::Local)
    return;
  Use use{warp, op, 0, {}, semanticsOf(warp, op), !access.writes, access.writes};
  Row offsets;
  Span span = locateAll(warp, op, lanes, access, offsets);
  int first = std::countr_zero(lanes);
  Extent firstExtent = extentOf(warp, op, first, access);
  // Lanes often read the same address, and then one can speak for its twins.
  bool seeksTwins = use.reads && use.semantics.scope == Scope::None &&
                    span.shape != Span::Scattered &&
                    stateOf(warp.block).order.knowAlike(warp.index, lanes);
  for (; lanes; lanes &= ~use.twins) {
    use.lane = std::countr_zero(lanes);
    use.twins = seeksTwins ? lanes & lanesHolding(offsets, offsets[use.lane]) : lanes & -lanes;
    seeksTwins &= !std::has_single_bit(use.twins);
    if (span.shape == Span::Scattered)
      use.extent = extentOf(warp, op, use.lane, access);
    else
      use.extent = {firstExtent.space, firstExtent.address + offsets[use.lane] - offsets[first],
                    access.bytes};
    if (use.semantics.scope == Scope::None) {
      check(use);
      continue;
    }
    // Each element of a vector is an access of its own.
    for (U32 done = 0; done < access.bytes; done += op->elementBytes) {
      Use element = use;
      element.extent = {use.extent.space, use.extent.address + done, op->elementBytes};
      check(element);
    }
  }
}

void Checker::modify(Warp &warp, const Op *op, int lane, const Access &access, bool matched) {
  const Semantics &meaning = semanticsOf(warp, op);
  check({warp, op, lane, extentOf(warp, op, lane, access), meaning, true,
         matched || !meaning.isCompareAndSwap});
}

void Checker::check(const Use &use) {
  const Launch &launch = use.warp.launch;
  const Extent &extent = use.extent;
  if (extent.bytes == 0 || (extent.space != Space::Global && extent.space != Space::Shared))
    return;
  BlockState &state = stateOf(use.warp.block);
  ByteMask *written = state.written.data();
  if (extent.space == Space::Global) {
    const AddressSpace::Allocation &allocation = *launch.memory.find(extent.address);
    checkGlobalRules(use, allocation);
    written = allocation.written;
  }
  if (idleSweeps != 0 && use.reads && use.semantics.scope != Scope::None)
    polls.insert({numberOf(use.warp.block), use.warp.label, use.op, extent.space, extent.address});

  Record record{.moment = use.ending.value_or(
                    state.order.now(use.warp.index, use.twins | Mask(1) << use.lane)),
                .op = U32(use.op - launch.kernel.ops.data()),
                .label = use.warp.label,
                .bytes = 0,
                .scope = use.semantics.scope,
                .gpu = U8(gpuOf(launch)),
                .elementBytes = U8(use.semantics.scope == Scope::None ? 0 : extent.bytes),
                .isBulk = use.isBulk,
                .sawLatest = use.semantics.scope != Scope::None};
  if (use.ticket)
    record.moment.time = Record::kInFlight + *use.ticket;
  Shadow &shadow = shadowOf(state, extent);
  bool needsHistory = !use.ticket || !isConstant(launch, extent);
  forEachGranule(offsetOf(extent), extent.bytes, [&](U64 offset, ByteMask bytes) {
    record.bytes = bytes;
    if (needsHistory) {
      Shadow::Page &page = shadow.page(offset);
      checkNonCoherent(use, page, offset, record);
      if (!use.semantics.isNonCoherent)
        checkGranule(use, state.order,
                     {state.order, use.warp.index, use.lane, extent.space,
                      Shadow::granule(page, offset), record});
    }
    if (!written)
      return;
    ByteMask unwritten = use.reads ? bytes & ~written[offset / kGranuleBytes] : 0;
    if (unwritten &&
        (record.elementBytes || (unwritten & ~ignoredBytes(launch.kernel.infoOf(use.op), extent))))
      report(use, "read of unwritten memory", "nothing has written all of those bytes");
    if (use.writes)
      written[offset / kGranuleBytes] |= bytes;
  });
}

void Checker::checkGlobalRules(const Use &use, const AddressSpace::Allocation &allocation) {
  const Launch &launch = use.warp.launch;
  if (allocation.kind == AddressSpace::Kind::MappedHost && use.semantics.scope != Scope::None) {
    pollsHost |= use.reads;
    if (use.semantics.scope != Scope::System)
      report(use, "scope too narrow", "that is host memory, and only .sys covers the host");
  }
  if (allocation.owner != &launch.memory && use.semantics.scope != Scope::None &&
      use.semantics.scope != Scope::System)
    report(use, "scope too narrow", "that is another GPU's memory, and only .sys covers that GPU");
  if (launch.monitor &&
      !launch.monitor->permits(use.warp.label, use.extent.address, use.extent.bytes, use.writes))
    report(use, "undeclared access", "that is outside its declared regions");
}

void Checker::checkNonCoherent(const Use &use, Shadow::Page &page, U64 offset,
                               const Record &record) const {
  constexpr const char *kKind = "ld.global.nc of data written in this launch";
  ByteMask &marks = page.readNonCoherently[Shadow::placeInPage(offset)];
  if (use.writes && (marks & record.bytes))
    report(use, kKind, "they were loaded so, as by " + describe(page.nonCoherentExample));
  if (!use.semantics.isNonCoherent)
    return;
  marks |= record.bytes;
  page.nonCoherentExample = record;
  if (page.granules)
    for (const Record &write : Shadow::granule(page, offset).writes)
      if (write.bytes & record.bytes)
        report(use, kKind, "they were written by " + describe(write));
}

void Checker::checkGranule(const Use &use, BlockOrder &order, const GranuleAccess &access) {
  bool isStrong = use.semantics.scope != Scope::None;
  U32 block = access.record.moment.block;
  std::shared_ptr<Publication> sequence;
  // A release is also made by its own thread's later strong writes to the same place.
  ScopedKnowledge published;
  if (const WriteRecord *source = isStrong ? access.latestStrongWrite() : nullptr) {
    const Moment &writer = source->moment;
    const Moment &self = access.record.moment;
    if (source->publication && writer.block == block && writer.group == self.group &&
        writer.lanes == self.lanes)
      published = source->publication->byLastWriter;
    if (use.reads)
      sequence = source->publication;
  }
  if (sequence && !use.semantics.isReduction) {
    auto own = sequence->toBlock.find(block);
    order.observe(use.warp.index, use.lane, use.semantics,
                  {own == sequence->toBlock.end() ? LocalKnowledge() : own->second,
                   sequence->toGpu[access.record.gpu], sequence->toAll});
  }

  if (std::optional<Conflict> conflict = access.findConflict(use.writes))
    reportRace(use, *conflict);
  if (!use.writes)
    return access.addRead();
  WriteRecord &write = access.addWrite(use.reads);
  if (!isStrong)
    return;

  // A read-modify-write continues the release sequence. Any other write starts anew.
  published.add(order.publish(use.warp.index, use.lane, use.semantics));
  if (published.inBlock) {
    if (!sequence)
      sequence = std::make_shared<Publication>();
    sequence->toAll.add(published.inSystem);
    sequence->toGpu[access.record.gpu].add(published.inGpu);
    sequence->toBlock[block].add(published.inBlock);
  }
  if (sequence)
    sequence->byLastWriter = std::move(published);
  write.publication = std::move(sequence);
}

} // namespace mpk::vgpu
