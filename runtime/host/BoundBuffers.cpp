#include "runtime/host/BoundBuffers.h"

#include "runtime/host/Constants.h"
#include "runtime/host/Footprint.h"
#include "runtime/host/Workspace.h"
#include "support/Error.h"
#include "support/Sizes.h"

#include <algorithm>

namespace mpk {

BoundBuffers::BoundBuffers(const Device &device, const Program &program, const WeightStore *weights,
                           const InstanceOptions &options)
    : host(device), program(program), options(options), placed(layOut()) {
  for (uint32_t index = 0; index < program.buffers.size(); ++index) {
    const Buffer &buffer = program.buffers[index];
    if (buffer.kind != BufferKind::Weight || options.borrowed.contains(index))
      continue;
    if (weights)
      checkWeight(buffer, *weights);
    else if (!options.makeWeight)
      throw BadInput("the model needs '{}', and has no weights", buffer.name);
  }
  checkMemory();
  allocate(weights);
}

std::vector<Placement> BoundBuffers::layOut() const {
  std::vector<Placement> laidOut;
  for (const Buffer &buffer : program.buffers) {
    if (auto borrowed = options.borrowed.find(laidOut.size()); borrowed != options.borrowed.end())
      laidOut.push_back(borrowed->second);
    else if (buffer.kind == BufferKind::Cache)
      laidOut.push_back(
          Placement::ofCache(buffer, program.options.pageSize, std::ssize(options.pages)));
    else
      laidOut.push_back(Placement::ofMatrix(buffer, buffer.kind == BufferKind::Rotary
                                                        ? buffer.rotary.rowsFor(options.positions)
                                                        : buffer.rows()));
  }
  return laidOut;
}

void BoundBuffers::checkMemory() const {
  std::map<BufferKind, int64_t> bytes;
  for (uint32_t index = 0; index < placed.size(); ++index)
    if (!options.borrowed.contains(index) && !program.buffers[index].isPort())
      bytes[program.buffers[index].kind] += placed[index].bytes;
  int64_t weights = bytes[BufferKind::Weight];
  int64_t cache = bytes[BufferKind::Cache];
  int64_t scratch = program.arenaBytes() + bytes[BufferKind::Output] + bytes[BufferKind::Rotary] +
                    WorkspaceLayout(program).bytes;
  int64_t free = host.freeBytes();
  if (auto oversize = weights > free ? describeOversize(program) : std::nullopt)
    throw Failure("the model cannot be loaded: {}", *oversize);
  if (weights + scratch + cache > free)
    throw Failure("{} has {} free; the run needs {} for weights, {} for the KV cache of {} "
                  "positions and {} of scratch",
                  host.gpu().target.name, formatBytes(free), formatBytes(weights),
                  formatBytes(cache), options.pages.size() * program.options.pageSize,
                  formatBytes(scratch));
}

void BoundBuffers::allocate(const WeightStore *weights) {
  arena = DeviceMemory(host, program.arenaBytes());
  owned.resize(placed.size());
  std::vector<uint32_t> ports = program.ports();
  for (size_t number = 0; number < ports.size(); ++number)
    placed[ports[number]].address = number;
  for (uint32_t index = 0; index < placed.size(); ++index) {
    const Buffer &buffer = program.buffers[index];
    if (buffer.kind == BufferKind::Inbox)
      placed[index].address = *buffer.offset;
    if (options.borrowed.contains(index) || buffer.isPort() || buffer.kind == BufferKind::Inbox)
      continue;
    if (buffer.kind == BufferKind::Weight)
      owned[index] = weights ? uploadWeight(host, buffer, *weights, options.gpu)
                             : options.makeWeight(host, buffer);
    else if (buffer.kind == BufferKind::Rotary)
      owned[index] = uploadRotaryTable(host, buffer, options.positions);
    else if (buffer.kind == BufferKind::Constant)
      owned[index] =
          DeviceMemory::holding(host, std::vector(buffer.contents.begin(), buffer.contents.end()));
    else if (!buffer.offset)
      owned[index] = DeviceMemory(host, placed[index].bytes);
    placed[index].address =
        buffer.offset ? arena.address() + *buffer.offset : owned[index].address();
  }
}

device::Results BoundBuffers::results() const {
  device::Results results{};
  if (!program.choosesTokens())
    return results;
  const Placement &rows = placed[program.logitsBuffer()];
  results.rows = rows.address;
  results.rowStride = rows.stride;
  const Operator &parts = program.mainPlan().candidatesOperator();
  const Placement &candidates = placed[parts.operand("output").value()];
  results.chosen = placed[program.tokenBuffer()].address;
  results.candidates = candidates.address;
  results.candidateStride = candidates.stride;
  results.vocabulary = program.logitsWidth();
  results.partWidth = parts.integer("part_width");
  return results;
}

std::vector<float> BoundBuffers::readLogits(int64_t rows) const {
  std::vector<float> logits(rows * program.logitsWidth());
  owned[program.logitsBuffer()].read(0, logits.data(), logits.size() * sizeof(float));
  return logits;
}

void BoundBuffers::fillCache(const std::string &bufferName, std::string_view values) {
  auto buffer = std::ranges::find(program.buffers, bufferName, &Buffer::name);
  if (buffer == program.buffers.end() || buffer->kind != BufferKind::Cache)
    throw BadInput("there is no cache '{}'", bufferName);
  int64_t headBytes = buffer->rowBytes();
  int64_t positions = std::ssize(values) / (buffer->rows() * headBytes);
  if (positions > options.positions || positions * buffer->rows() * headBytes != std::ssize(values))
    throw BadInput("'{}' takes up to {} whole positions", bufferName, options.positions);

  size_t index = buffer - program.buffers.begin();
  auto [tokenStride, headStride] = placed[index].innerStride;
  int64_t pageSize = program.options.pageSize;
  for (int64_t first = 0; first < positions; first += pageSize) {
    std::string page(placed[index].stride, '\0');
    for (int64_t slot = 0; slot < std::min(pageSize, positions - first); ++slot)
      for (int64_t head = 0; head < buffer->rows(); ++head)
        values.copy(&page[head * headStride + slot * tokenStride], headBytes,
                    ((first + slot) * buffer->rows() + head) * headBytes);
    owned[index].write(options.pages[first / pageSize] * std::ssize(page), page.data(),
                       std::ssize(page));
  }
}

} // namespace mpk
