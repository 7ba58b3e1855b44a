#include "runtime/verify/ScheduleJson.h"

#include "runtime/verify/Form.h"

#include <algorithm>
#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <unordered_map>

namespace mpk {
namespace {

/// Unlike JsonValue::find, this does not take null for absent: the format allows it only as a
/// worker.
std::optional<JsonValue> optionalKey(const JsonValue &object, std::string_view key) {
  return object.raw().contains(key) ? std::optional(object.at(key)) : std::nullopt;
}

std::vector<JsonValue> optionalList(const JsonValue &object, std::string_view key) {
  std::optional<JsonValue> list = optionalKey(object, key);
  return list ? list->elements() : std::vector<JsonValue>();
}

/// Numbers the names of one kind of thing as they are declared. It points into the document.
class Names {
public:
  explicit Names(std::string_view kind) : kind(kind) {}

  const std::string &declare(const JsonValue &name) {
    if (!indices.try_emplace(name.string(), indices.size()).second)
      name.refuse(fmt::format("the {} {} is declared twice", kind, name.excerpt()));
    return name.string();
  }

  uint32_t lookUp(const JsonValue &name) const {
    auto found = indices.find(name.string());
    if (found == indices.end())
      name.refuse(fmt::format("unknown {0} {1}; declare it in \"{0}s\"", kind, name.excerpt()));
    return found->second;
  }

private:
  std::string_view kind;
  std::unordered_map<std::string_view, uint32_t> indices;
};

constexpr std::string_view kKindNames[] = {"input", "weight", "state", "scratch", "output"};

Schedule::BufferKind readKind(const JsonValue &kind) {
  const auto *found = std::ranges::find(kKindNames, kind.string());
  if (found == std::end(kKindNames))
    kind.refuse(
        fmt::format("expected one of {}, found {}", fmt::join(kKindNames, ", "), kind.excerpt()));
  return static_cast<Schedule::BufferKind>(found - kKindNames);
}

class ScheduleReader {
public:
  Schedule read(const JsonValue &document) {
    schedule.workers = document.at("workers").integer(1, verify::kMaxWorkers);
    for (const JsonValue &buffer : document.at("buffers").elements())
      schedule.buffers.push_back(readBuffer(buffer));
    for (const JsonValue &event : document.at("events").elements())
      schedule.events.push_back(events.declare(event));
    if (std::optional<JsonValue> gpus = optionalKey(document, "gpus"))
      schedule.gpus = gpus->integer(1, verify::kMaxGpus);
    for (const JsonValue &event : optionalList(document, "system_events"))
      schedule.systemEvents.insert(events.lookUp(event));
    for (const JsonValue &task : document.at("tasks").elements())
      schedule.tasks.push_back(readTask(task));
    return std::move(schedule);
  }

private:
  Schedule::Buffer readBuffer(const JsonValue &json) {
    Schedule::Buffer buffer;
    buffer.name = buffers.declare(json.at("name"));
    buffer.kind = readKind(json.at("kind"));
    buffer.bytes = json.at("bytes").integer(1, verify::kMaxBytes);
    if (std::optional<JsonValue> offset = optionalKey(json, "arena_offset"))
      buffer.arenaOffset = offset->integer(0, verify::kMaxBytes);
    if (std::optional<JsonValue> inbox = optionalKey(json, "inbox"))
      buffer.isInbox = inbox->boolean();
    return buffer;
  }

  Schedule::Task readTask(const JsonValue &json) {
    Schedule::Task task;
    task.name = tasks.declare(json.at("name"));
    if (std::optional<JsonValue> worker = json.find("worker"))
      task.worker = worker->integer(0, schedule.workers - 1);
    for (const JsonValue &wait : optionalList(json, "waits"))
      task.waits.push_back({events.lookUp(wait.at("event")),
                            static_cast<uint32_t>(wait.at("count").integer(1, UINT32_MAX))});
    for (const JsonValue &event : optionalList(json, "signals"))
      task.signals.push_back(events.lookUp(event));
    for (const JsonValue &region : optionalList(json, "reads"))
      task.reads.push_back(readRegion(region));
    for (const JsonValue &region : optionalList(json, "writes"))
      task.writes.push_back(readRegion(region));
    return task;
  }

  Schedule::Region readRegion(const JsonValue &json) const {
    Schedule::Region region;
    region.buffer = buffers.lookUp(json.at("buffer"));
    region.offset = json.at("offset").integer(0, verify::kMaxBytes);
    region.size = json.at("size").integer(1, verify::kMaxBytes);
    if (std::optional<JsonValue> repeat = optionalKey(json, "repeat"))
      region.repeat = repeat->integer(1, verify::kMaxRepeat);
    if (region.repeat > 1 || optionalKey(json, "stride"))
      region.stride = json.at("stride").integer(1, verify::kMaxBytes);
    return region;
  }

  Schedule schedule;
  Names buffers{"buffer"}, events{"event"}, tasks{"task"};
};

} // namespace

Schedule readSchedule(const JsonValue &document) {
  if (JsonValue format = document.at("format"); format.string() != "mpk.schedule")
    format.refuse(fmt::format("expected \"mpk.schedule\", found {}", format.excerpt()));
  if (JsonValue version = document.at("version"); version.integer() != 1)
    version.refuse(fmt::format("expected version 1, found {}{}", version.excerpt(),
                               version.integer() > 1 ? ", which needs a newer mpkc" : ""));
  Schedule schedule = ScheduleReader().read(document);
  if (Finding finding = verify::checkForm(schedule); !finding.isSafe())
    document.refuse(finding.message);
  return schedule;
}

std::string_view toString(Schedule::BufferKind kind) { return kKindNames[static_cast<int>(kind)]; }

} // namespace mpk
