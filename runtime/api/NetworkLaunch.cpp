#include "runtime/api/NetworkLaunch.h"

#include "runtime/api/Tensor.h"

#include <algorithm>
#include <fmt/format.h>

namespace mpk::api {
namespace {

struct Stretch {
  uintptr_t begin;
  uintptr_t end;
  const Buffer *buffer;
};

/// The proof takes different buffers to be different bytes. Inputs may share theirs.
void refuseOverlaps(std::vector<Stretch> stretches) {
  std::ranges::sort(stretches, {}, &Stretch::begin);
  for (auto first = stretches.begin(); first != stretches.end(); ++first)
    for (auto second = first + 1; second != stretches.end() && second->begin < first->end; ++second)
      if (first->buffer->kind == BufferKind::Output || second->buffer->kind == BufferKind::Output)
        throw BadInput("'{}' and '{}' overlap; an output needs memory of its own",
                       first->buffer->port, second->buffer->port);
}

} // namespace

NetworkLaunch::NetworkLaunch(const BoundModel &model, std::span<const mpk_tensor> tensors) {
  const Program &program = model.program();
  const std::vector<uint32_t> &ports = model.instance.ports();
  // Where an input and an output have one name, the input is given first.
  std::multimap<std::string_view, const mpk_tensor *> unused;
  for (const mpk_tensor &tensor : tensors)
    unused.emplace(tensor.name ? tensor.name : "", &tensor);
  std::vector<std::string_view> names;
  std::vector<Stretch> stretches;
  std::optional<std::string> missing;
  for (uint32_t port : ports) {
    const Buffer &buffer = program.buffers[port];
    names.emplace_back(buffer.port);
    auto [given, end] = unused.equal_range(buffer.port);
    if (given == end) {
      missing = missing.value_or(fmt::format("the {} '{}' is missing",
                                             buffer.kind == BufferKind::Input ? "input" : "output",
                                             buffer.port));
      continue;
    }
    Tensor tensor(*given->second, buffer.port, Tensor::Extents::Any);
    auto start = reinterpret_cast<uintptr_t>(given->second->data);
    unused.erase(given);
    tensor.expect(buffer.type, *buffer.dimensions);
    tensor.expectDense();
    addresses.push_back(
        buffer.isEmpty() ? 0 : windows.emplace_back(tensor.borrow(model.device)).address());
    if (!buffer.isEmpty())
      stretches.push_back({start, start + tensor.bytes(), &buffer});
  }
  if (!unused.empty()) {
    std::string_view name = unused.begin()->first;
    if (std::ranges::count(names, name) != 0)
      throw BadInput("two tensors are named '{}'", name);
    throw BadInput("the model has no input or output '{}'; it has {}", name,
                   fmt::join(names, ", "));
  }
  if (missing)
    throw BadInput("{}", *missing);
  refuseOverlaps(std::move(stretches));
}

} // namespace mpk::api
