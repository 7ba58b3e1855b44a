#include "runtime/host/RegionMonitor.h"

#include "runtime/host/Faults.h"

#include <algorithm>
#include <utility>

namespace mpk {
namespace {

bool contains(Range outer, Range inner) {
  return outer.begin <= inner.begin && inner.end <= outer.end;
}
Range just(int64_t index) { return {index, index + 1}; }

uint32_t taskOf(uint32_t label) { return label % (1U << device::kLabelRowShift); }
/// Negative if the label is of no single row.
int64_t rowOf(uint32_t label) {
  return int64_t((label & ~device::kHasWaited) >> device::kLabelRowShift) - 1;
}

bool isIn(const std::map<uint64_t, uint64_t> &stretches, uint64_t address) {
  auto after = stretches.upper_bound(address);
  return after != stretches.begin() && address < std::prev(after)->second;
}

/// Leaves in `offset` what is below the smallest stride. An axis of one index has stride 0.
template <size_t Count>
std::array<int64_t, Count> indicesOf(int64_t &offset, std::array<int64_t, Count> strides) {
  std::array<int64_t, Count> indices = {};
  for (size_t taken = 0; taken < Count; ++taken) {
    auto widest = std::ranges::max_element(strides);
    if (*widest == 0)
      break;
    indices[widest - strides.begin()] = offset / *widest;
    offset %= std::exchange(*widest, 0);
  }
  return indices;
}

} // namespace

RegionMonitor::RegionMonitor(const CheckedProgram &checked, Binding binding)
    : program(checked.program), checked(checked), numbering(program),
      placements(std::move(binding.placements)), blockTables(std::move(binding.blockTables)),
      peers(binding.peers), workspace(program), counters(binding.counters),
      counterCount(binding.queues.signalsPerStep.size()),
      faultRecord(binding.control + offsetof(device::Control, fault)),
      stealCounters(numbering.taskCount(), device::kNoCounter) {
  for (size_t index = 0; index < program.buffers.size(); ++index) {
    const Buffer &buffer = program.buffers[index];
    if (buffer.isEmpty() || buffer.kind == BufferKind::Inbox)
      continue;
    uint64_t begin = placements[index].address;
    if (buffer.kind == BufferKind::Weight)
      weights[begin] = begin + placements[index].bytes;
    // One stretch for the whole arena, since the gaps in it are no task's either.
    uint64_t &end = stretches[begin - buffer.offset.value_or(0)];
    end = std::max(end, begin + placements[index].bytes);
  }
  for (size_t place = 0; place < binding.pages.size(); ++place)
    placeOfPage[binding.pages[place]] = static_cast<int64_t>(place);
  for (const device::TaskDescriptor &entry : binding.queues.descriptors)
    if (binding.maySteal && entry.kind != device::kRelayKind)
      stealCounters[entry.id] = entry.stealCounter;
  for (const CheckedPlan &plan : checked.plans())
    for (Task task : plan.plan.tasks) {
      if (stealCounters[accessesByTask.size()] != device::kNoCounter)
        task.tile[1] = plan[task.source].extent()[1];
      accessesByTask.push_back(plan.accesses(task));
    }
  if (program.choosesTokens()) {
    chosen = program.tokenBuffer();
    readBetweenSteps = {program.logitsBuffer(),
                        program.mainPlan().candidatesOperator().operand("output").value()};
  }
}

bool RegionMonitor::isInSomeBuffer(uint64_t address) const { return isIn(stretches, address); }
bool RegionMonitor::isConstant(uint64_t address) const { return isIn(weights, address); }

RegionMonitor::Place RegionMonitor::placeOf(uint32_t buffer, uint64_t address) const {
  const auto &[start, bytes, stride, inner] = placements[buffer];
  auto offset = static_cast<int64_t>(address - start);
  if (program.buffers[buffer].kind == BufferKind::Cache) {
    auto [page, slot, head] =
        indicesOf<3>(offset, {stride, program.options.pageSize > 1 ? inner[0] : 0, inner[1]});
    return {head, offset, page, slot};
  }
  int64_t elementBytes = bytesOf(program.buffers[buffer].type);
  if (inner[0] == elementBytes && stride != 0)
    return {offset / stride, offset % stride, 0, 0};
  auto [row, column] = indicesOf<2>(offset, {stride, inner[0]});
  return {row, column * elementBytes + offset, 0, 0};
}

std::optional<int64_t> RegionMonitor::positionOf(const Place &place) const {
  auto found = placeOfPage.find(place.page);
  if (found == placeOfPage.end())
    return std::nullopt;
  return found->second * program.options.pageSize + place.slot;
}

bool RegionMonitor::covers(uint32_t task, const Access &access, uint64_t address,
                           uint32_t bytes) const {
  const Buffer &buffer = program.buffers[access.buffer];
  Place place = placeOf(access.buffer, address);
  Range inRow{place.byteInRow, place.byteInRow + bytes};
  // All rows of a broadcast matrix are the same bytes.
  bool isBroadcast = buffer.kind == BufferKind::Weight && placements[access.buffer].stride == 0;
  if (!isBroadcast && !contains(access.rows, just(place.row)))
    return false;
  if (buffer.kind != BufferKind::Cache)
    return contains(buffer.bytesOfColumns(access.columns), inRow);
  if (inRow.end > buffer.pitch() || place.slot >= program.options.pageSize)
    return false;
  std::optional<int64_t> position = positionOf(place);
  auto [plan, index] = numbering.placeOfTask(task);
  const CheckedOperator &source = checked.plans()[plan][program.plans[plan].tasks[index].source];
  return placeOfPage.empty() ||
         (position && contains(access.columns, just(source.cacheColumn(*position))));
}

std::optional<uint32_t> RegionMonitor::counterAt(uint64_t address) const {
  uint64_t counter = (address - counters) / device::kCounterBytes;
  return counter < counterCount ? std::optional<uint32_t>(counter) : std::nullopt;
}

bool RegionMonitor::permitsRuntimeAccess(uint32_t task, uint64_t address, bool writes) const {
  std::optional<uint32_t> counter = counterAt(address);
  if (!counter)
    return writes ? address - faultRecord < sizeof(device::Fault) + sizeof(device::Refusal)
                  : !isOthersBlockTable(task, address);
  return (*counter == stealCounters[task] || usesCounter(task, *counter, writes)) &&
         (address - counters) % device::kCounterBytes == 0;
}

bool RegionMonitor::isOthersBlockTable(uint32_t task, uint64_t address) const {
  auto hasIt = [&](const Placement &table) { return table.holds(address); };
  return std::ranges::any_of(blockTables, hasIt) &&
         std::ranges::none_of(accessesByTask.at(task), [&](const Access &access) {
           const Buffer &buffer = program.buffers[access.buffer];
           return buffer.kind == BufferKind::Cache && hasIt(blockTables[buffer.cacheGroup]);
         });
}

bool RegionMonitor::usesCounter(uint32_t task, uint32_t counter, bool signals) const {
  auto [plan, index] = numbering.placeOfTask(task);
  if (counter == numbering.joinCounter(plan))
    return index + 1 == program.plans[plan].tasks.size();
  const Task &declared = program.plans[plan].tasks[index];
  // Another plan's counter gives a number that is none of this plan's events.
  uint32_t event = counter - numbering.counter(plan, 0);
  return signals ? std::ranges::count(declared.signals, event) != 0
                 : std::ranges::count(declared.waits, event, &Schedule::Wait::event) != 0;
}

std::optional<RegionMonitor::PeerPlace> RegionMonitor::peerPlaceOf(uint64_t address) const {
  for (uint32_t gpu = 0; gpu < program.options.gpus; ++gpu) {
    auto offset = static_cast<int64_t>(address - peers.workspaces[gpu]);
    if (offset < 0 || offset >= workspace.bytes)
      continue;
    PeerPlace place{gpu, offset};
    if (offset >= workspace.firstSlot) {
      place.slot = (offset - workspace.firstSlot) / workspace.slotBytes;
      place.offset -= *place.slot * workspace.slotBytes;
      while (place.offset >= workspace.plans[place.plan].bytes.end)
        ++place.plan;
      place.offset -= workspace.plans[place.plan].shift;
    } else if (offset >= WorkspaceLayout::kFirstCounter) {
      place.counter = (offset - WorkspaceLayout::kFirstCounter) / device::kCounterBytes;
    }
    return place;
  }
  return std::nullopt;
}

bool RegionMonitor::permitsInWorkspace(uint32_t label, const PeerPlace &place, uint32_t bytes,
                                       bool writes) const {
  if (!writes && place.gpu != peers.gpu &&
      (place.slot || place.offset != offsetof(device::PeerControl, identity)))
    return false;
  if (label == device::kOutsideTasks)
    return !place.slot && !place.counter;
  if (place.slot)
    return (!writes || place.slot == peers.gpu) &&
           place.plan == numbering.placeOfTask(taskOf(label)).plan &&
           isDeclared(label, place.offset, bytes, writes);
  if (place.counter)
    return usesCounter(taskOf(label), *place.counter, writes) &&
           place.offset % device::kCounterBytes == 0;
  return place.offset == offsetof(device::PeerControl, failedGpu);
}

bool RegionMonitor::permitsBetweenSteps(uint64_t address, bool writes) const {
  // Memory outside all buffers is the runtime's own, or the caller's lists.
  if (!isInSomeBuffer(address))
    return !counterAt(address);
  auto has = [&](uint32_t buffer) { return holds(buffer, address); };
  return (chosen && has(*chosen)) || (!writes && std::ranges::any_of(readBetweenSteps, has));
}

bool RegionMonitor::permits(uint32_t label, uint64_t address, uint32_t bytes, bool writes) const {
  if (std::optional<PeerPlace> place = peerPlaceOf(address))
    return permitsInWorkspace(label, *place, bytes, writes);
  if (label == device::kOutsideTasks)
    return permitsBetweenSteps(address, writes);
  return isDeclared(label, address, bytes, writes) ||
         (!isInSomeBuffer(address) && permitsRuntimeAccess(taskOf(label), address, writes));
}

bool RegionMonitor::isDeclared(uint32_t label, uint64_t address, uint32_t bytes,
                               bool writes) const {
  uint32_t task = taskOf(label);
  for (const Access &access : accessesByTask.at(task)) {
    if (access.writes != writes || !holds(access.buffer, address))
      continue;
    BufferKind kind = program.buffers[access.buffer].kind;
    if (kind == BufferKind::Scratch && rowOf(label) >= 0 &&
        placeOf(access.buffer, address).row % device::kMaxRows != rowOf(label))
      continue;
    bool mayRunAhead =
        !writes && !program.buffers[access.buffer].isPlanned() && kind != BufferKind::Output;
    if ((label != task || mayRunAhead) && covers(task, access, address, bytes))
      return true;
  }
  return false;
}

std::string RegionMonitor::nameOfLabel(uint32_t label) const {
  std::string rank = program.options.gpus > 1 ? fmt::format(" of rank {}", peers.gpu) : "";
  if (label == device::kOutsideTasks)
    return "the code between steps" + rank;
  uint32_t task = taskOf(label);
  if (rowOf(label) >= 0)
    return fmt::format("{}{} on row {}{}", nameOfTask(program, task), rank, rowOf(label),
                       program.plans[numbering.placeOfTask(task).plan].isPrompt
                           ? fmt::format(" (modulo {})", device::kMaxRows)
                           : "");
  return fmt::format("{}{}{}", nameOfTask(program, task), rank,
                     label == task ? " before its wait ended" : "");
}

std::string RegionMonitor::nameOfAddress(uint64_t address, uint32_t label) const {
  if (std::optional<PeerPlace> place = peerPlaceOf(address)) {
    std::string name = "the workspace's head";
    if (place->slot)
      name = fmt::format("{}, in slot {}", nameOfAddress(place->offset, label), *place->slot);
    else if (place->counter)
      name = nameOfCounter(program, *place->counter);
    return fmt::format("{} on rank {}", name, place->gpu);
  }
  if (std::optional<uint32_t> counter = counterAt(address))
    return nameOfCounter(program, *counter);
  for (size_t group = 0; group < blockTables.size(); ++group)
    if (blockTables[group].holds(address))
      return fmt::format("the block table of cache group {}", group);
  // Scratch buffers share bytes, so the task's own operands are tried first.
  std::vector<uint32_t> candidates;
  if (label != device::kOutsideTasks)
    for (const Access &access : accessesByTask.at(taskOf(label)))
      candidates.push_back(access.buffer);
  for (uint32_t buffer = 0; buffer < placements.size(); ++buffer)
    candidates.push_back(buffer);
  auto found =
      std::ranges::find_if(candidates, [&](uint32_t buffer) { return holds(buffer, address); });
  if (found == candidates.end())
    return "";
  const Buffer &buffer = program.buffers[*found];
  Place place = placeOf(*found, address);
  int64_t column = place.byteInRow / bytesOf(buffer.type);
  if (buffer.kind == BufferKind::Cache) {
    std::optional<int64_t> position = positionOf(place);
    return fmt::format("'{}', {}, head {}, dimension {}", buffer.name,
                       position ? fmt::format("position {}", *position)
                                : fmt::format("page {}, slot {}", place.page, place.slot),
                       place.row, column);
  }
  return fmt::format("'{}', row {}, column {}", buffer.name, place.row, column);
}

} // namespace mpk
