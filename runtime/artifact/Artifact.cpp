// The payload is a CBOR map. Its `graph` and `options`, which are JSON texts, and its provenance
// keep their meaning in every release, and so does the outline of its main plan. The rest belongs
// to one device ABI.

#include "runtime/artifact/Artifact.h"

#include "runtime/artifact/AbiHash.h"
#include "runtime/artifact/Cbor.h"
#include "runtime/artifact/Envelope.h"
#include "support/Error.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

using nlohmann::json;

namespace mpk {
namespace {

template <typename T>
json nullable(const std::optional<T> &value) {
  return value ? json(*value) : json();
}

/// The library would cut a real or a larger integer to fit. The bound leaves room for the sums that
/// come before each number's own check.
template <typename T = int64_t>
T integerOf(const json &value) {
  constexpr double kLargest = 0x1p56;
  if (!value.is_number_integer() || std::abs(value.get<double>()) > kLargest ||
      !std::in_range<T>(value.get<int64_t>()))
    throw BadInput("it has something else in place of an integer, or one out of range");
  return value.get<T>();
}

template <typename T = int64_t>
std::vector<T> integersOf(const json &list) {
  std::vector<T> integers;
  for (const json &value : list.get_ref<const json::array_t &>())
    integers.push_back(integerOf<T>(value));
  return integers;
}

template <typename T>
std::optional<T> optionalOf(const json &value) {
  return value.is_null() ? std::nullopt : std::optional(integerOf<T>(value));
}

template <typename T>
T enumOf(const json &value, T last) {
  if (integerOf<unsigned>(value) > static_cast<unsigned>(last))
    throw BadInput("it has an unknown kind or type");
  return value.get<T>();
}

uint32_t indexOf(const json &value, size_t count) {
  if (integerOf<uint32_t>(value) >= count)
    throw BadInput("it has an index out of range");
  return value.get<uint32_t>();
}

Range rangeOf(const json &entry, size_t first) {
  return {integerOf(entry.at(first)), integerOf(entry.at(first + 1))};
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
  derivation.selection = integersOf(entry.at(3));
  for (const json &source : entry.at(1))
    derivation.sources.push_back(
        {source.at(0), enumOf(source.at(1), ElementType::U64), integersOf(source.at(2))});
  return derivation;
}

json encode(const Buffer &buffer) {
  return json::array({buffer.name, buffer.kind, buffer.type, buffer.shape, nullable(buffer.offset),
                      buffer.rotary.frequencies, nullable(buffer.dimensions), buffer.port,
                      json::binary({buffer.contents.begin(), buffer.contents.end()}),
                      buffer.derivation ? encode(*buffer.derivation) : json(),
                      buffer.packing ? json(toText(*buffer.packing)) : json(),
                      buffer.rotary.amplitude, buffer.rotary.shortPositions,
                      buffer.share ? json(buffer.share->toList()) : json(), buffer.cacheGroup});
}

/// These entries keep their places in every release.
Buffer decodeBufferOutline(const json &entry) {
  Buffer buffer;
  buffer.name = entry.at(0);
  buffer.kind = enumOf(entry.at(1), BufferKind::Inbox);
  buffer.type = enumOf(entry.at(2), ElementType::U64);
  buffer.shape = integersOf(entry.at(3));
  buffer.offset = optionalOf<int64_t>(entry.at(4));
  if (!entry.at(6).is_null())
    buffer.dimensions = integersOf(entry.at(6));
  return buffer;
}

void completeBuffer(Buffer &buffer, const json &entry) {
  entry.at(5).get_to(buffer.rotary.frequencies);
  buffer.port = entry.at(7);
  const auto &contents = entry.at(8).get_binary();
  buffer.contents.assign(contents.begin(), contents.end());
  buffer.derivation = decodeDerivation(entry.at(9));
  if (!entry.at(10).is_null())
    buffer.packing = quant::readPacking(parseText(entry.at(10), "packing"));
  buffer.rotary.amplitude = entry.at(11);
  buffer.rotary.shortPositions = integerOf(entry.at(12));
  if (!entry.at(13).is_null())
    buffer.share = Share::ofList(integersOf(entry.at(13)));
  buffer.cacheGroup = integerOf(entry.at(14));
}

json encode(const Operator &op) {
  json parameters = json::object();
  for (const auto &[name, value] : op.parameters)
    parameters[name] = std::visit([](const auto &held) { return json(held); }, value);
  return json::array({op.name, op.kind, op.operands, parameters});
}

void completeOperator(Operator &op, const json &entry, const Program &program) {
  for (const json &operand : entry.at(2))
    op.operands.emplace_back(operand.at(0), indexOf(operand.at(1), program.buffers.size()));
  for (const auto &item : entry.at(3).items()) {
    const json &value = item.value();
    op.parameters[item.key()] = value.is_string()         ? Parameter(value.get<std::string>())
                                : value.is_number_float() ? Parameter(value.get<double>())
                                                          : Parameter(value.get<int64_t>());
  }
}

json encode(const Task &task) {
  json waits = json::array();
  for (Schedule::Wait wait : task.waits)
    waits.push_back({wait.event, wait.count});
  return json::array({task.source, task.tile[0].begin, task.tile[0].end, task.tile[1].begin,
                      task.tile[1].end, nullable(task.worker), waits, task.signals});
}

Task decodeTask(const json &entry, const Plan &plan) {
  Task task{indexOf(entry.at(0), plan.operators.size()),
            {rangeOf(entry, 1), rangeOf(entry, 3)},
            optionalOf<uint32_t>(entry.at(5)),
            {},
            {}};
  for (const json &wait : entry.at(6))
    task.waits.push_back(
        {indexOf(wait.at(0), plan.events.size()), integerOf<uint32_t>(wait.at(1))});
  for (const json &event : entry.at(7))
    task.signals.push_back(indexOf(event, plan.events.size()));
  return task;
}

template <typename T>
json encodeAll(const std::vector<T> &items) {
  json entries = json::array();
  for (const T &item : items)
    entries.push_back(encode(item));
  return entries;
}

json encode(const Plan &plan, const std::vector<uint32_t> &kinds) {
  return {{"rows", plan.rows},
          {"idle_tasks_wait", plan.idleTasksWait},
          {"prompt", plan.isPrompt},
          {"operators", encodeAll(plan.operators)},
          {"kinds", kinds},
          {"events", plan.events},
          {"system_events", plan.systemEvents},
          {"tasks", encodeAll(plan.tasks)}};
}

/// Without operands and parameters.
Plan decodePlanOutline(const json &entry, int64_t rows) {
  Plan plan{rows};
  entry.at("events").get_to(plan.events);
  for (const json &event : entry.at("system_events"))
    plan.systemEvents.insert(indexOf(event, plan.events.size()));
  for (const json &op : entry.at("operators"))
    plan.operators.push_back({op.at(0), op.at(1), {}, {}});
  for (const json &task : entry.at("tasks"))
    plan.tasks.push_back(decodeTask(task, plan));
  return plan;
}

/// For the program's last plan.
void completePlan(Artifact &artifact, const json &entry) {
  Plan &plan = artifact.program.plans.back();
  plan.idleTasksWait = entry.at("idle_tasks_wait");
  plan.isPrompt = entry.at("prompt");
  for (size_t i = 0; i < plan.operators.size(); ++i)
    completeOperator(plan.operators[i], entry.at("operators")[i], artifact.program);
  artifact.kernel.kinds.push_back(integersOf<uint32_t>(entry.at("kinds")));
  if (artifact.kernel.kinds.back().size() != plan.operators.size())
    throw BadInput("it lacks a kind for each operator");
}

void encodeProvenance(const Provenance &provenance, json &payload) {
  if (provenance.resemblesCheckpoint)
    payload["hand_written"] = true;
  if (provenance.isOnnx())
    payload["onnx"] = {{"graph", provenance.onnxGraph}, {"tensors", provenance.onnxTensors}};
}

Provenance decodeProvenance(const json &payload) {
  Provenance provenance;
  provenance.isUsersGraph = provenance.resemblesCheckpoint = payload.value("hand_written", false);
  if (payload.contains("onnx")) {
    provenance.onnxGraph = payload["onnx"].at("graph");
    payload["onnx"].at("tensors").get_to(provenance.onnxTensors);
  }
  return provenance;
}

/// Outlines have had their present form since this numbered ABI.
constexpr uint32_t kOldestOutlineAbi = 6;

/// The main plan's, and of a buffer only what gives its place in the arena.
Program decodeOutline(const json &payload, const CompileOptions &options) {
  constexpr int64_t kLargestExtent = 1 << 28;
  Program program;
  program.options = options;
  program.tiledFor = optionalOf<int64_t>(payload.value("tiled_for", json()));
  for (const json &entry : payload.at("buffers")) {
    Buffer &buffer = program.buffers.emplace_back(decodeBufferOutline(entry));
    if (buffer.shape.empty() || buffer.shape.size() > 2 || std::ranges::min(buffer.shape) < 1 ||
        std::ranges::max(buffer.shape) > kLargestExtent)
      throw BadInput("it has a buffer of an impossible shape");
  }
  program.plans.push_back(decodePlanOutline(payload, options.maxRows));
  return program;
}

/// A schedule names none of the prompt plan's buffers.
Program decodeOutdated(const json &payload, const CompileOptions &options) {
  Program program = decodeOutline(payload, options);
  std::vector<bool> isPrompts = payload.value("prompt_buffers", std::vector<bool>());
  isPrompts.resize(program.buffers.size());
  std::vector<Buffer> all = std::exchange(program.buffers, {});
  for (size_t index = 0; index < all.size(); ++index)
    if (!isPrompts[index])
      program.buffers.push_back(std::move(all[index]));
  return program;
}

Artifact decodeRunnable(const json &payload, const StoredArtifact &stored) {
  Artifact artifact;
  artifact.graph = stored.graph;
  artifact.provenance = stored.provenance;
  artifact.manifest.add(parseText(payload.at("manifest"), "manifest"));
  Program &program = artifact.program = decodeOutline(payload, stored.options);
  program.isNetwork = payload.at("network");
  for (size_t i = 0; i < program.buffers.size(); ++i)
    completeBuffer(program.buffers[i], payload.at("buffers")[i]);

  const auto &cubin = payload.at("cubin").get_binary();
  artifact.kernel = {{},
                     payload.at("ptx"),
                     {cubin.begin(), cubin.end()},
                     {integerOf(payload.at("registers")), integerOf(payload.at("spill_bytes")),
                      integerOf(payload.at("stack_bytes"))}};
  completePlan(artifact, payload);
  for (const json &entry : payload.at("plans")) {
    program.plans.push_back(decodePlanOutline(entry, integerOf(entry.at("rows"))));
    completePlan(artifact, entry);
  }
  return artifact;
}

} // namespace

std::set<std::string> Provenance::boundTensors() const {
  std::set<std::string> bound;
  for (const auto &[name, digest] : onnxTensors)
    if (digest.empty())
      bound.insert(name);
  return bound;
}

bool looksLikeArtifact(std::string_view bytes) { return bytes.starts_with(Envelope::kMagic); }

std::string encodeArtifact(const Artifact &artifact) {
  const Program &program = artifact.program;
  const Kernel &kernel = artifact.kernel;
  json payload = {{"graph", artifact.graph},
                  {"options", toJson(program.options).dump()},
                  {"ptx", kernel.ptx},
                  {"cubin", json::binary({kernel.cubin.begin(), kernel.cubin.end()})},
                  {"registers", kernel.resources.registers},
                  {"spill_bytes", kernel.resources.spillBytes},
                  {"stack_bytes", kernel.resources.stackBytes}};
  payload["manifest"] = artifact.manifest.toJson();
  payload["tiled_for"] = nullable(program.tiledFor);
  payload["network"] = program.isNetwork;
  payload["buffers"] = encodeAll(program.buffers);
  payload["prompt_buffers"] = program.promptBuffers();
  payload.update(encode(program.mainPlan(), kernel.kinds.front()));
  payload["plans"] = json::array();
  for (size_t index = 1; index < program.plans.size(); ++index)
    payload["plans"].push_back(encode(program.plans[index], kernel.kinds[index]));
  encodeProvenance(artifact.provenance, payload);
  Envelope envelope;
  envelope.abi = abiHash();
  json::to_cbor(payload, envelope.payload);
  return envelope.seal();
}

StoredArtifact decodeArtifact(std::string_view bytes, const std::string &origin) {
  Envelope envelope = Envelope::open(bytes, origin);
  auto malformed = [&](const std::exception &error) {
    return BadInput("{}: the artifact is malformed ({}); compile it again", origin, error.what());
  };
  try {
    checkCbor(envelope.payload);
    json payload = json::from_cbor(envelope.payload);
    StoredArtifact stored{payload.at("graph"),
                          readCompileOptions(parseText(payload.at("options"), "options")),
                          std::nullopt, decodeProvenance(payload)};
    if (envelope.abi == abiHash())
      stored.runnable = decodeRunnable(payload, stored);
    else if (envelope.abi >= kOldestOutlineAbi)
      stored.outdatedProgram = decodeOutdated(payload, stored.options);
    return stored;
  } catch (const json::exception &error) {
    throw malformed(error);
  } catch (const BadInput &error) {
    throw malformed(error);
  }
}

} // namespace mpk
