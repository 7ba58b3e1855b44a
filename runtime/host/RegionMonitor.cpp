#include "runtime/host/RegionMonitor.h"

#include "runtime/host/CacheLayout.h"

#include <algorithm>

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

bool isIn(const std::map<int64_t, int64_t> &stretches, uint64_t address) {
  auto after = stretches.upper_bound(static_cast<int64_t>(address));
  return after != stretches.begin() && static_cast<int64_t>(address) < std::prev(after)->second;
}

} // namespace

RegionMonitor::RegionMonitor(const Program &program, const Operations &operations, Binding binding)
    : program(program), operations(operations), counters(binding.counters),
      faultRecord(binding.control + offsetof(device::Control, fault)),
      placeOfPage(binding.pages.size()),
      pagesPerSequence(divideUp(binding.positions, program.options.pageSize)) {
  for (size_t index = 0; index < program.buffers.size(); ++index) {
    const Buffer &buffer = program.buffers[index];
    int64_t bytes = buffer.bytes();
    if (buffer.kind == BufferKind::Cache)
      bytes = CacheLayout(buffer, program.options.pageSize).pageStride * std::ssize(binding.pages);
    else if (buffer.kind == BufferKind::Rotary)
      bytes = binding.positions * buffer.pitch();
    auto begin = static_cast<int64_t>(binding.addresses[index]);
    buffers.push_back({{begin, begin + bytes}, buffer.pitch()});
    if (buffer.kind == BufferKind::Weight)
      weights[begin] = begin + bytes;
    // One stretch for the whole arena, since the gaps in it are no task's either.
    int64_t &end = stretches[begin - buffer.offset.value_or(0)];
    end = std::max(end, begin + bytes);
  }
  for (size_t place = 0; place < binding.pages.size(); ++place)
    placeOfPage[binding.pages[place]] = static_cast<int64_t>(place);
  for (const Task &task : program.tasks)
    accessesByTask.push_back(operations.accesses(task));
}

bool RegionMonitor::holds(uint32_t buffer, uint64_t address) const {
  return contains(buffers[buffer].addresses, just(static_cast<int64_t>(address)));
}

bool RegionMonitor::isInSomeBuffer(uint64_t address) const { return isIn(stretches, address); }
bool RegionMonitor::isConstant(uint64_t address) const { return isIn(weights, address); }

RegionMonitor::Place RegionMonitor::placeOf(uint32_t buffer, uint64_t address) const {
  int64_t offset = static_cast<int64_t>(address) - buffers[buffer].addresses.begin;
  int64_t pitch = buffers[buffer].pitch;
  if (program.buffers[buffer].kind != BufferKind::Cache)
    return {offset / pitch, offset % pitch, 0, 0};
  CacheLayout layout(program.buffers[buffer], program.options.pageSize);
  int64_t place = placeOfPage[offset / layout.pageStride];
  return {offset % layout.pageStride / layout.headStride, offset % pitch, place / pagesPerSequence,
          place % pagesPerSequence * layout.pageSize + offset % layout.headStride / pitch};
}

bool RegionMonitor::covers(uint32_t task, const Access &access, uint64_t address,
                           uint32_t bytes) const {
  const Buffer &buffer = program.buffers[access.buffer];
  Place place = placeOf(access.buffer, address);
  if (!contains(access.rows, just(place.row)))
    return false;
  if (buffer.kind == BufferKind::Cache)
    return contains(access.columns, just(operations[program.tasks[task].source].cacheColumn(
                                        place.sequence, place.position)));
  return contains(access.columns * bytesOf(buffer.type),
                  {place.byteInRow, place.byteInRow + bytes});
}

std::optional<uint32_t> RegionMonitor::eventAt(uint64_t address) const {
  uint64_t event = (address - counters) / device::kCounterBytes;
  return event < program.events.size() ? std::optional<uint32_t>(event) : std::nullopt;
}

bool RegionMonitor::permitsRuntimeAccess(const Task &task, uint64_t address, bool writes) const {
  std::optional<uint32_t> event = eventAt(address);
  if (!event)
    return !writes || address - faultRecord < sizeof(device::Fault);
  bool isDeclared = writes ? std::ranges::count(task.signals, *event) != 0
                           : std::ranges::count(task.waits, *event, &Schedule::Wait::event) != 0;
  return isDeclared && (address - counters) % device::kCounterBytes == 0;
}

bool RegionMonitor::permits(uint32_t label, uint64_t address, uint32_t bytes, bool writes) const {
  // The token loop reads the outputs. Memory outside all buffers is the runtime's own.
  if (label == device::kOutsideTasks)
    return (!isInSomeBuffer(address) && !eventAt(address)) ||
           (!writes &&
            (holds(program.logitsBuffer(), address) || holds(program.tokenBuffer(), address)));
  uint32_t task = taskOf(label);
  for (const Access &access : accessesByTask.at(task)) {
    if (access.writes != writes || !holds(access.buffer, address))
      continue;
    BufferKind kind = program.buffers[access.buffer].kind;
    if (kind == BufferKind::Scratch && rowOf(label) >= 0 &&
        placeOf(access.buffer, address).row != rowOf(label))
      continue;
    bool mayRunAhead = !writes && kind != BufferKind::Scratch && kind != BufferKind::Output;
    if ((label != task || mayRunAhead) && covers(task, access, address, bytes))
      return true;
  }
  return !isInSomeBuffer(address) && permitsRuntimeAccess(program.tasks[task], address, writes);
}

std::string RegionMonitor::nameOfLabel(uint32_t label) const {
  if (label == device::kOutsideTasks)
    return "the token loop";
  uint32_t task = taskOf(label);
  if (rowOf(label) >= 0)
    return fmt::format("task '{}' on row {}", program.taskNames().at(task), rowOf(label));
  return fmt::format("task '{}'{}", program.taskNames().at(task),
                     label == task ? " before its wait ended" : "");
}

std::string RegionMonitor::nameOfAddress(uint64_t address, uint32_t label) const {
  if (std::optional<uint32_t> event = eventAt(address))
    return fmt::format("event '{}'", program.events[*event]);
  // Scratch buffers share bytes, so the task's own operands are tried first.
  std::vector<uint32_t> candidates;
  if (label != device::kOutsideTasks)
    for (const Access &access : accessesByTask.at(taskOf(label)))
      candidates.push_back(access.buffer);
  for (uint32_t buffer = 0; buffer < buffers.size(); ++buffer)
    candidates.push_back(buffer);
  auto found =
      std::ranges::find_if(candidates, [&](uint32_t buffer) { return holds(buffer, address); });
  if (found == candidates.end())
    return "";
  const Buffer &buffer = program.buffers[*found];
  Place place = placeOf(*found, address);
  int64_t column = place.byteInRow / bytesOf(buffer.type);
  if (buffer.kind == BufferKind::Cache)
    return fmt::format("'{}', position {}, head {}, dimension {}", buffer.name, place.position,
                       place.row, column);
  return fmt::format("'{}', row {}, column {}", buffer.name, place.row, column);
}

} // namespace mpk
