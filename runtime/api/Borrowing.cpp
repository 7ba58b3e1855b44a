#include "runtime/api/Borrowing.h"

#include <algorithm>

namespace mpk::api {
namespace {

using ByName = std::map<std::string_view, const mpk_tensor *>;

/// Weights that serving engines keep as one, rows after rows.
struct Fusion {
  std::string_view whole;
  std::vector<std::string_view> parts;
};

const std::vector<Fusion> &fusions() {
  static const std::vector<Fusion> all = {{".qkv_proj.", {".q_proj.", ".k_proj.", ".v_proj."}},
                                          {".gate_up_proj.", {".gate_proj.", ".up_proj."}}};
  return all;
}

std::optional<Tensor> findInFused(const Program &program, const Buffer &weight, const ByName &given,
                                  const Fusion &fusion, std::string_view part) {
  size_t at = weight.name.rfind(part);
  if (at == std::string::npos)
    return std::nullopt;
  auto renamed = [&](std::string_view other) {
    return std::string(weight.name).replace(at, part.size(), other);
  };
  auto found = given.find(renamed(fusion.whole));
  if (found == given.end())
    return std::nullopt;

  Tensor whole(*found->second, std::string(found->first));
  std::vector<int64_t> shape = weight.shape;
  shape[0] = 0;
  int64_t first = 0;
  for (std::string_view other : fusion.parts) {
    auto sibling = std::ranges::find(program.buffers, renamed(other), &Buffer::name);
    if (sibling == program.buffers.end())
      whole.refuse(
          fmt::format("cannot be taken apart, since the model has no '{}'", renamed(other)));
    if (other == part)
      first = shape[0];
    shape[0] += sibling->shape[0];
  }
  whole.expect(weight.type, shape);
  return whole.rows({first, first + weight.shape[0]});
}

/// A slice or a transpose is read in place from its source, and so are stacked matrices.
std::optional<Tensor> findInSource(const Buffer &weight, const ByName &given) {
  const std::vector<Derivation::Source> &sources = weight.derivation->sources;
  auto found = sources.size() == 1 ? given.find(sources[0].name) : given.end();
  std::optional<std::vector<ViewIndex>> indices = viewOf(weight);
  if (found == given.end() || (!indices && !weight.derivation->formula.empty()))
    return std::nullopt;
  Tensor source(*found->second, sources[0].name);
  source.expect(weight.type, sources[0].shape);
  return indices ? source.view(*indices, weight.shape) : source.stacked();
}

std::optional<Tensor> findWeight(const Program &program, const Buffer &weight,
                                 const ByName &given) {
  // The caller's order of columns would be unchecked indices.
  if (weight.packing || (weight.derivation && weight.derivation->format))
    return std::nullopt;
  if (auto found = given.find(weight.name); found != given.end()) {
    Tensor tensor(*found->second, weight.name,
                  weight.dimensions ? Tensor::Extents::Any : Tensor::Extents::Positive);
    if (weight.derivation)
      tensor = tensor.stacked();
    tensor.expect(weight.type, weight.boundShape());
    return tensor;
  }
  if (weight.derivation)
    return findInSource(weight, given);
  if (weight.dimensions)
    return std::nullopt;
  for (const Fusion &fusion : fusions())
    for (std::string_view part : fusion.parts)
      if (std::optional<Tensor> rows = findInFused(program, weight, given, fusion, part))
        return rows;
  return std::nullopt;
}

/// For each buffer, the most that any of its users asks.
std::vector<WeightLayout> neededLayouts(const Program &program) {
  Operations operations(program);
  std::vector<WeightLayout> layouts(program.buffers.size(), WeightLayout::Any);
  for (uint32_t index = 0; index < program.operators.size(); ++index)
    for (unsigned slot = 0; slot < device::kMaxOperands; ++slot)
      if (std::optional<uint32_t> buffer = operations[index].slots()[slot])
        layouts[*buffer] = std::max(layouts[*buffer], operations[index].layoutOf(slot));
  return layouts;
}

} // namespace

void Borrowing::add(uint32_t buffer, const Tensor &tensor, std::array<int64_t, 2> innerStride) {
  const Buffer &declared = program.buffers[buffer];
  windows.push_back(tensor.borrow(device));
  placements[buffer] = {windows.back().address(), tensor.bytes(),
                        declared.shape.size() == 1 ? declared.rowBytes() : tensor.stride(0),
                        innerStride};
}

void Borrowing::addWeights(std::span<const mpk_tensor> weights) {
  ByName given;
  for (const mpk_tensor &weight : weights) {
    if (!weight.name)
      throw BadInput("weights[{}] has no name", &weight - weights.data());
    if (!given.emplace(weight.name, &weight).second)
      throw BadInput("two weights are named '{}'", weight.name);
  }
  std::vector<WeightLayout> layouts = neededLayouts(program);
  for (uint32_t index = 0; index < program.buffers.size(); ++index) {
    const Buffer &buffer = program.buffers[index];
    std::optional<Tensor> tensor =
        buffer.kind == BufferKind::Weight ? findWeight(program, buffer, given) : std::nullopt;
    if (!tensor)
      continue;
    if (buffer.dimensions) {
      tensor->expectDense();
      windows.push_back(tensor->borrow(device));
      placements[index] = Placement::ofMatrix(buffer, buffer.rows());
      placements[index].address = windows.back().address();
      continue;
    }
    if (layouts[index] == WeightLayout::DenseRows || buffer.shape.size() == 1)
      tensor->expectDenseRows();
    if (layouts[index] == WeightLayout::AlignedRows &&
        !(tensor->hasDenseRows() && tensor->isAligned()))
      tensor->refuse("needs dense rows that start on multiples of 16 bytes; lay it out so, or "
                     "compile with strided_weights");
    add(index, *tensor, {tensor->hasDenseRows() ? tensor->elementBytes() : tensor->stride(1), 0});
  }
}

int64_t Borrowing::addCaches(std::span<const mpk_tensor> caches) {
  if (auto count = std::ranges::count(program.buffers, BufferKind::Cache, &Buffer::kind);
      count != std::ssize(caches))
    throw BadInput("there are {} caches; expected {}: keys, then values, for each layer",
                   caches.size(), count);
  std::vector<Tensor> earlier;
  for (uint32_t index = 0; index < program.buffers.size(); ++index) {
    const Buffer &buffer = program.buffers[index];
    if (buffer.kind != BufferKind::Cache)
      continue;
    Tensor cache(caches[earlier.size()], fmt::format("caches[{}]", earlier.size()));
    cache.expect(buffer.type, {earlier.empty() ? Tensor::kAny : earlier[0].extent(0),
                               program.options.pageSize, buffer.rows(), buffer.columns()});
    cache.expectDenseRows();
    cache.expectDistinct();
    if (!cache.isAligned())
      cache.refuse("needs an address and strides that are multiples of 16 bytes");
    if (std::ranges::any_of(earlier, [&](const Tensor &other) { return cache.mayOverlap(other); }))
      cache.refuse("overlaps an earlier cache");
    add(index, cache, {cache.stride(1), cache.stride(2)});
    earlier.push_back(cache);
  }
  for (const Operator &op : program.operators)
    if (auto keys = op.operand("key_cache");
        keys && placements[*keys].innerStride != placements[*op.operand("value_cache")].innerStride)
      throw BadInput(
          "the keys and values of '{}' have different strides between positions or heads", op.name);
  return earlier.front().extent(0);
}

} // namespace mpk::api
