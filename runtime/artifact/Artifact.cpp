// The payload is a CBOR map. Its `graph` and `options` are JSON texts that keep their meaning in
// every release; the rest belongs to one device ABI.

#include "runtime/artifact/Artifact.h"

#include "runtime/artifact/Envelope.h"
#include "runtime/device/Abi.h"
#include "runtime/support/Error.h"

#include <algorithm>
#include <nlohmann/json.hpp>

using nlohmann::json;

namespace mpk {
namespace {

template <typename T>
json nullable(const std::optional<T> &value) {
  return value ? json(*value) : json();
}

template <typename T>
std::optional<T> optionalOf(const json &value) {
  return value.is_null() ? std::nullopt : std::optional(value.get<T>());
}

template <typename T>
T enumOf(const json &value, T last) {
  if (value.get<unsigned>() > static_cast<unsigned>(last))
    throw BadInput("it has an unknown kind or type");
  return value.get<T>();
}

uint32_t indexOf(const json &value, size_t count) {
  if (value.get<uint64_t>() >= count)
    throw BadInput("it has an index out of range");
  return value.get<uint32_t>();
}

JsonValue parseText(const json &text, const std::string &name) {
  return JsonValue::parse(text.get<std::string>(), name);
}

json encode(const Derivation &derivation) {
  json sources = json::array();
  for (const Derivation::Source &source : derivation.sources)
    sources.push_back(json::array({source.name, source.type, source.shape}));
  return json::array({derivation.formula, sources,
                      derivation.format ? json(toText(*derivation.format)) : json(),
                      derivation.selection});
}

std::optional<Derivation> decodeDerivation(const json &entry) {
  if (entry.is_null())
    return std::nullopt;
  Derivation derivation{entry.at(0), {}};
  if (!entry.at(2).is_null())
    derivation.format = quant::readStoredFormat(parseText(entry.at(2), "format"));
  entry.at(3).get_to(derivation.selection);
  for (const json &source : entry.at(1))
    derivation.sources.push_back(
        {source.at(0), enumOf(source.at(1), ElementType::U64), source.at(2).get<Shape>()});
  return derivation;
}

json encode(const Buffer &buffer) {
  return json::array({buffer.name, buffer.kind, buffer.type, buffer.shape, nullable(buffer.offset),
                      buffer.frequencies, nullable(buffer.dimensions), buffer.port,
                      json::binary({buffer.contents.begin(), buffer.contents.end()}),
                      buffer.derivation ? encode(*buffer.derivation) : json(),
                      buffer.packing ? json(toText(*buffer.packing)) : json(), buffer.amplitude,
                      buffer.shortPositions, buffer.share ? json(buffer.share->toList()) : json()});
}

Buffer decodeBuffer(const json &entry) {
  const auto &contents = entry.at(8).get_binary();
  return {entry.at(0),
          enumOf(entry.at(1), BufferKind::Inbox),
          enumOf(entry.at(2), ElementType::U64),
          entry.at(3).get<Shape>(),
          optionalOf<int64_t>(entry.at(4)),
          entry.at(5).get<std::vector<float>>(),
          optionalOf<Shape>(entry.at(6)),
          entry.at(7),
          {contents.begin(), contents.end()},
          decodeDerivation(entry.at(9)),
          entry.at(10).is_null()
              ? std::nullopt
              : std::optional(quant::readPacking(parseText(entry.at(10), "packing"))),
          entry.at(11),
          entry.at(12),
          entry.at(13).is_null() ? std::nullopt
                                 : std::optional(Share::ofList(entry.at(13).get<Shape>()))};
}

json encode(const Operator &op) {
  json parameters = json::object();
  for (const auto &[name, value] : op.parameters)
    parameters[name] = std::visit([](const auto &held) { return json(held); }, value);
  return json::array({op.name, op.kind, op.operands, parameters});
}

Operator decodeOperator(const json &entry, const Program &program) {
  Operator op{entry.at(0), entry.at(1), {}, {}};
  for (const json &operand : entry.at(2))
    op.operands.emplace_back(operand.at(0), indexOf(operand.at(1), program.buffers.size()));
  for (const auto &item : entry.at(3).items()) {
    const json &value = item.value();
    op.parameters[item.key()] = value.is_string()         ? Parameter(value.get<std::string>())
                                : value.is_number_float() ? Parameter(value.get<double>())
                                                          : Parameter(value.get<int64_t>());
  }
  return op;
}

json encode(const Task &task) {
  json waits = json::array();
  for (Schedule::Wait wait : task.waits)
    waits.push_back({wait.event, wait.count});
  return json::array({task.source, task.tile[0].begin, task.tile[0].end, task.tile[1].begin,
                      task.tile[1].end, nullable(task.worker), waits, task.signals});
}

Task decodeTask(const json &entry, const Program &program) {
  Task task{indexOf(entry.at(0), program.operators.size()),
            {{{entry.at(1), entry.at(2)}, {entry.at(3), entry.at(4)}}},
            optionalOf<uint32_t>(entry.at(5)),
            {},
            {}};
  for (const json &wait : entry.at(6))
    task.waits.push_back({indexOf(wait.at(0), program.events.size()), wait.at(1)});
  for (const json &event : entry.at(7))
    task.signals.push_back(indexOf(event, program.events.size()));
  return task;
}

template <typename T>
json encodeAll(const std::vector<T> &items) {
  json entries = json::array();
  for (const T &item : items)
    entries.push_back(encode(item));
  return entries;
}

Artifact decodeRunnable(const json &payload, const StoredArtifact &stored) {
  Artifact artifact;
  artifact.graph = stored.graph;
  Program &program = artifact.program;
  program.options = stored.options;
  program.tiledFor = optionalOf<int64_t>(payload.value("tiled_for", json()));
  program.idleTasksWait = payload.value("idle_tasks_wait", false);
  program.isNetwork = payload.at("network");
  payload.at("events").get_to(program.events);
  for (const json &event : payload.at("system_events"))
    program.systemEvents.insert(indexOf(event, program.events.size()));
  for (const json &entry : payload.at("buffers"))
    program.buffers.push_back(decodeBuffer(entry));
  for (const json &entry : payload.at("operators"))
    program.operators.push_back(decodeOperator(entry, program));
  for (const json &entry : payload.at("tasks"))
    program.tasks.push_back(decodeTask(entry, program));

  const auto &cubin = payload.at("cubin").get_binary();
  artifact.kernel = {
      payload.at("kinds").get<std::vector<uint32_t>>(),
      payload.at("ptx"),
      {cubin.begin(), cubin.end()},
      {payload.at("registers"), payload.at("spill_bytes"), payload.at("stack_bytes")}};
  if (artifact.kernel.kinds.size() != program.operators.size())
    throw BadInput("it lacks a kind for each operator");
  return artifact;
}

} // namespace

bool looksLikeArtifact(std::string_view bytes) { return bytes.starts_with(Envelope::kMagic); }

std::string encodeArtifact(const Artifact &artifact) {
  const Program &program = artifact.program;
  const Kernel &kernel = artifact.kernel;
  json payload = {{"graph", artifact.graph},
                  {"options", toJson(program.options).dump()},
                  {"kinds", kernel.kinds},
                  {"ptx", kernel.ptx},
                  {"cubin", json::binary({kernel.cubin.begin(), kernel.cubin.end()})},
                  {"registers", kernel.resources.registers},
                  {"spill_bytes", kernel.resources.spillBytes},
                  {"stack_bytes", kernel.resources.stackBytes}};
  payload["tiled_for"] = nullable(program.tiledFor);
  payload["idle_tasks_wait"] = program.idleTasksWait;
  payload["network"] = program.isNetwork;
  payload["buffers"] = encodeAll(program.buffers);
  payload["operators"] = encodeAll(program.operators);
  payload["events"] = program.events;
  payload["system_events"] = program.systemEvents;
  payload["tasks"] = encodeAll(program.tasks);
  Envelope envelope;
  envelope.abiVersion = device::kAbiVersion;
  json::to_cbor(payload, envelope.payload);
  return envelope.seal();
}

StoredArtifact decodeArtifact(std::string_view bytes, const std::string &origin) {
  Envelope envelope = Envelope::open(bytes, origin);
  auto malformed = [&](const std::exception &error) {
    return BadInput("{}: the artifact is malformed ({}); compile it again", origin, error.what());
  };
  try {
    json payload = json::from_cbor(envelope.payload);
    StoredArtifact stored{payload.at("graph"),
                          readCompileOptions(parseText(payload.at("options"), "options")),
                          std::nullopt};
    if (envelope.abiVersion == device::kAbiVersion)
      stored.runnable = decodeRunnable(payload, stored);
    return stored;
  } catch (const json::exception &error) {
    throw malformed(error);
  } catch (const BadInput &error) {
    throw malformed(error);
  }
}

} // namespace mpk
