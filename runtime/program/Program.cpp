#include "runtime/program/Program.h"

#include "support/Arithmetic.h"
#include "support/Error.h"

#include <algorithm>
#include <numeric>
#include <ranges>

namespace mpk {
namespace {

uint32_t onlyOutput(const Program &program, ElementType type, std::string_view meaning) {
  std::vector<uint32_t> found;
  for (uint32_t i = 0; i < program.buffers.size(); ++i)
    if (const Buffer &buffer = program.buffers[i];
        buffer.kind == BufferKind::Output && buffer.type == type && !buffer.isPort())
      found.push_back(i);
  if (found.size() != 1)
    throw BadInput("a program needs one {} output, for {}; this one has {}", toString(type),
                   meaning, found.size());
  return found.front();
}

template <typename Buffers>
Range spanOfAll(BufferKind kind, Buffers &&buffers) {
  Range span{INT64_MAX, 0};
  for (const Buffer &buffer : buffers)
    if (buffer.offset && buffer.kind == kind)
      span = {std::min(span.begin, *buffer.offset),
              std::max(span.end, *buffer.offset + buffer.bytes())};
  return {std::min(span.begin, span.end), span.end};
}

} // namespace

quant::Packing Share::narrowed(quant::Packing packing) const {
  for (int64_t gpu = 0; 2 * gpu < std::ssize(bounds); ++gpu)
    if (packing.scaleDepth != 0 && of(gpu).size() != 0)
      packing.scaleDepth = std::gcd(packing.scaleDepth, of(gpu).begin);
  return packing;
}

std::vector<int64_t> Share::toList() const {
  std::vector<int64_t> list = {axis, blocks, whole};
  list.insert(list.end(), bounds.begin(), bounds.end());
  return list;
}

Share Share::ofList(std::span<const int64_t> list) {
  if (list.size() < 3)
    throw BadInput("a share needs its axis, blocks and whole extent, and then its bounds");
  return {list[0], list[1], list[2], {list.begin() + 3, list.end()}};
}

Buffer Buffer::whole() const {
  Buffer all = *this;
  if (!share)
    return all;
  all.shape[share->axis] = share->blocks * share->whole;
  all.share.reset();
  if (packing)
    all.packing = derivation->format ? quant::Packing::of(*derivation->format)
                                     : quant::Packing::ofRounded(packing->code);
  return all;
}

int64_t Buffer::pitch() const {
  return kind == BufferKind::Output || dimensions || packing
             ? rowBytes()
             : roundUp(columns(), 8) * bytesOf(type);
}

std::optional<uint32_t> Operator::operand(std::string_view role) const {
  for (const auto &[candidate, buffer] : operands)
    if (candidate == role)
      return buffer;
  return std::nullopt;
}

uint32_t Program::planIndexFor(int64_t rows) const {
  uint32_t index = decodePlans().size() - 1;
  while (index > 0 && plans[index].rows < rows)
    --index;
  return index;
}

std::vector<bool> Program::promptBuffers() const {
  std::vector<bool> found(buffers.size());
  for (const Plan &plan : plans | std::views::reverse)
    for (const Operator &op : plan.operators)
      for (const auto &[role, index] : op.operands)
        found[index] = plan.isPrompt && buffers[index].isPlanned();
  return found;
}

std::vector<uint32_t> Program::ports() const {
  std::vector<uint32_t> found;
  for (uint32_t i = 0; i < buffers.size(); ++i)
    if (buffers[i].isPort())
      found.push_back(i);
  return found;
}

std::vector<std::vector<uint32_t>> Plan::signallers() const {
  std::vector<std::vector<uint32_t>> byEvent(events.size());
  for (uint32_t task = 0; task < tasks.size(); ++task)
    for (uint32_t event : tasks[task].signals)
      byEvent[event].push_back(task);
  return byEvent;
}

std::vector<std::string> Plan::taskNames() const {
  std::vector<uint32_t> counts(operators.size());
  std::vector<uint32_t> byTile(tasks.size());
  std::iota(byTile.begin(), byTile.end(), 0);
  std::ranges::sort(byTile, {}, [&](uint32_t task) {
    return std::tuple(tasks[task].tile[0].begin, tasks[task].tile[1].begin, task);
  });
  std::vector<std::string> names(tasks.size());
  for (uint32_t task : byTile) {
    uint32_t source = tasks[task].source;
    names[task] = fmt::format("{}#{}", operators[source].name, counts[source]++);
  }
  return names;
}

Range Program::spanOf(BufferKind kind) const { return spanOfAll(kind, buffers); }

Range Program::spanOf(BufferKind kind, const Plan &plan) const {
  auto bufferOf = [&](const auto &operand) -> const Buffer & { return buffers[operand.second]; };
  return spanOfAll(kind, plan.operators | std::views::transform(&Operator::operands) |
                             std::views::join | std::views::transform(bufferOf));
}

int64_t Program::bytesOfKind(BufferKind kind) const {
  int64_t total = 0;
  for (const Buffer &buffer : buffers)
    if (buffer.kind == kind)
      total += buffer.bytes();
  return total;
}

uint32_t Program::logitsBuffer() const { return onlyOutput(*this, ElementType::F32, "the logits"); }
uint32_t Program::tokenBuffer() const { return onlyOutput(*this, ElementType::I32, "the token"); }

const Operator &Plan::candidatesOperator() const {
  if (auto count = std::ranges::count(operators, "argmax_part", &Operator::kind); count != 1)
    throw BadInput("a program needs one argmax_part operator; this one has {}", count);
  return *std::ranges::find(operators, "argmax_part", &Operator::kind);
}

std::set<int64_t> Program::variantLimits() const {
  std::set<int64_t> limits;
  for (const Buffer &buffer : buffers)
    if (buffer.rotary.shortPositions != 0)
      limits.insert(buffer.rotary.shortPositions);
  return limits;
}

int64_t Program::tokenLimit() const {
  int64_t limit = INT32_MAX;
  for (const Plan &plan : plans)
    for (const Operator &op : plan.operators)
      if (op.kind == "embedding")
        limit = std::min(limit, buffers[op.operand("table").value()].whole().rows());
  return limit;
}

void checkTokenIds(const Program &program, std::span<const int32_t> tokens) {
  int64_t limit = program.tokenLimit();
  for (int32_t token : tokens)
    if (token < 0 || token >= limit)
      throw BadInput("token id {} is outside the model's vocabulary, 0 to {}", token, limit - 1);
}

} // namespace mpk
