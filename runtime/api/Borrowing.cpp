#include "runtime/api/Borrowing.h"

#include "runtime/host/PackedWeights.h"
#include "runtime/tasks/Attention.h"
#include <algorithm>
#include <fmt/format.h>
#include <set>

namespace mpk::api {
namespace {

using ByName = std::map<std::string_view, const mpk_tensor *>;

using Fusion = decltype(Manifest::fusions)::value_type;

std::optional<Tensor> findInFused(const Program &program, const Buffer &weight, const ByName &given,
                                  const Fusion &fusion, std::string_view part) {
  const auto &[wholePart, parts] = fusion;
  size_t at = weight.name.rfind(part);
  if (at == std::string::npos)
    return std::nullopt;
  auto renamed = [&](std::string_view other) {
    return std::string(weight.name).replace(at, part.size(), other);
  };
  auto found = given.find(renamed(wholePart));
  if (found == given.end())
    return std::nullopt;

  Tensor whole(*found->second, std::string(found->first));
  std::vector<int64_t> shape = weight.shape;
  shape[0] = 0;
  int64_t first = 0;
  for (std::string_view other : parts) {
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

std::optional<int64_t> expertsIn(const Program &program, uint32_t buffer) {
  for (const Operator &op : program.mainPlan().operators)
    if (op.operand("router") && op.operand("weight") == buffer)
      return op.integer("experts");
  return std::nullopt;
}

std::optional<Tensor> findWeight(const Program &program, const Manifest &manifest, uint32_t index,
                                 const ByName &given) {
  const Buffer &weight = program.buffers[index];
  std::optional<LentForm> form = lentFormOf(program, index);
  if (!form)
    return std::nullopt;
  // One that the caller has cut out or transposed already.
  if (auto found = given.find(weight.name); found != given.end() && weight.name != *form->name) {
    Tensor tensor(*found->second, weight.name);
    tensor.expect(weight.type, weight.shape);
    return tensor;
  }
  if (auto found = given.find(*form->name); found != given.end()) {
    Tensor tensor(*found->second, *form->name,
                  weight.dimensions ? Tensor::Extents::Any : Tensor::Extents::Positive);
    tensor.expect(weight.type, form->shape);
    if (std::optional<std::vector<ViewIndex>> indices = viewOf(weight))
      return tensor.view(*indices, weight.shape);
    return weight.derivation ? tensor.stacked() : tensor;
  }
  if (weight.dimensions || weight.derivation)
    return std::nullopt;
  for (const Fusion &fusion : manifest.fusions)
    for (std::string_view part : fusion.second)
      if (std::optional<Tensor> rows = findInFused(program, weight, given, fusion, part))
        return rows;
  return std::nullopt;
}

/// Itself, and what it could be a part of.
std::vector<std::string> holdersOf(const Manifest &manifest, const std::string &name) {
  std::vector<std::string> names = {name};
  for (const Fusion &fusion : manifest.fusions)
    for (std::string_view part : fusion.second)
      if (size_t at = name.rfind(part); at != std::string::npos)
        names.push_back(std::string(name).replace(at, part.size(), fusion.first));
  return names;
}

/// To pass such a tensor over would hide that updates of it have no effect. A tied table is
/// borrowed all the same, though the head is rounded from the stored one.
void refuseLentSources(const Program &program, const Manifest &manifest, uint32_t index,
                       const ByName &given, const std::set<std::string> &borrowed) {
  const Buffer &weight = program.buffers[index];
  std::optional<LentForm> form = lentFormOf(program, index);
  for (const Derivation::Source &source : weight.derivation->sources)
    for (const std::string &name : holdersOf(manifest, source.name)) {
      if (!given.contains(name) || borrowed.contains(name))
        continue;
      if (!form)
        throw BadInput("'{}' cannot be borrowed, since quantised matrices are repacked as they "
                       "are loaded; leave it out, and give a weights_path",
                       name);
      throw BadInput("'{}' cannot be borrowed, since it is rearranged as it is loaded; leave it "
                     "out, and give a weights_path or '{}' as {} [{}]",
                     name, *form->name, toString(weight.type), fmt::join(form->shape, ", "));
    }
}

std::string_view adviceOnLayout(const Program &program, uint32_t buffer) {
  if (expertsIn(program, buffer))
    return "needs dense rows that start on multiples of 16 bytes, as experts always do; lay it "
           "out so, or leave it out and give a weights_path";
  std::optional<std::vector<ViewIndex>> indices = viewOf(program.buffers[buffer]);
  if (indices && indices->size() == 2 && indices->back().perColumn == 0)
    return "is read transposed; compile with strided_weights, or leave it out and give a "
           "weights_path";
  return "needs dense rows that start on multiples of 16 bytes; lay it out so, or compile with "
         "strided_weights";
}

/// For each buffer, the most that any of its users asks.
std::vector<WeightLayout> neededLayouts(const Program &program) {
  CheckedProgram checked(program);
  std::vector<WeightLayout> layouts(program.buffers.size(), WeightLayout::Any);
  for (const CheckedPlan &plan : checked.plans())
    for (uint32_t index = 0; index < plan.plan.operators.size(); ++index)
      for (unsigned slot = 0; slot < device::kMaxOperands; ++slot)
        if (std::optional<uint32_t> buffer = plan[index].slots()[slot])
          layouts[*buffer] = std::max(layouts[*buffer], plan[index].layoutOf(slot));
  return layouts;
}

} // namespace

std::optional<LentForm> lentFormOf(const Program &program, uint32_t buffer) {
  const Buffer &weight = program.buffers[buffer];
  // The caller's order of a matrix's columns would be unchecked indices, so that is not lent
  // either.
  if (isQuantised(weight))
    return std::nullopt;
  if (!weight.derivation)
    return LentForm{&weight.name, weight.boundShape()};
  const std::vector<Derivation::Source> &sources = weight.derivation->sources;
  bool isStoredStacked =
      weight.derivation->formula.empty() && sources.size() == 1 && sources[0].shape.size() == 3;
  if (!weight.share && (isStoredStacked || viewOf(weight)))
    return LentForm{&sources[0].name, sources[0].shape};
  if (std::optional<int64_t> experts = expertsIn(program, buffer))
    return LentForm{isStoredStacked ? &sources[0].name : &weight.name,
                    {*experts, weight.rows() / *experts, weight.columns()}};
  return LentForm{&weight.name, weight.shape};
}

std::set<std::string> fusedNamesOf(const Artifact &artifact) {
  std::set<std::string> names;
  for (const Buffer &buffer : artifact.program.buffers)
    if (buffer.kind == BufferKind::Weight)
      for (const std::string &holder : holdersOf(artifact.manifest, buffer.name))
        if (holder != buffer.name)
          names.insert(holder);
  return names;
}

WeightNames::WeightNames(const Artifact &artifact)
    : aliases(artifact.manifest.aliases), names(fusedNamesOf(artifact)) {
  const Program &program = artifact.program;
  for (uint32_t index = 0; index < program.buffers.size(); ++index)
    if (program.buffers[index].kind == BufferKind::Weight)
      if (std::optional<LentForm> form = lentFormOf(program, index))
        names.insert({*form->name, program.buffers[index].name});
  for (const std::string &name : names)
    byCommonName.emplace(commonName(aliases, name), name);
}

const std::string *WeightNames::find(const std::string &name) const {
  if (auto same = names.find(name); same != names.end())
    return &*same;
  auto other = byCommonName.find(commonName(aliases, name));
  return other == byCommonName.end() ? nullptr : &other->second;
}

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
  std::set<std::string> borrowed;
  for (uint32_t index = 0; index < program.buffers.size(); ++index) {
    const Buffer &buffer = program.buffers[index];
    std::optional<Tensor> tensor = buffer.kind == BufferKind::Weight
                                       ? findWeight(program, manifest, index, given)
                                       : std::nullopt;
    if (!tensor)
      continue;
    borrowed.insert(tensor->givenName());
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
      tensor->refuse(adviceOnLayout(program, index));
    add(index, *tensor, {tensor->hasDenseRows() ? tensor->elementBytes() : tensor->stride(1), 0});
  }
  for (uint32_t index = 0; index < program.buffers.size(); ++index)
    if (program.buffers[index].derivation && !placements.contains(index))
      refuseLentSources(program, manifest, index, given, borrowed);
}

std::vector<int64_t> Borrowing::addCaches(std::span<const mpk_tensor> caches) {
  if (auto count = std::ranges::count(program.buffers, BufferKind::Cache, &Buffer::kind);
      count != std::ssize(caches))
    throw BadInput("there are {} caches; expected {}: keys, then values, for each layer",
                   caches.size(), count);
  std::vector<int64_t> groupPages(cacheWindowsOf(program).size(), Tensor::kAny);
  std::vector<Tensor> earlier;
  for (uint32_t index = 0; index < program.buffers.size(); ++index) {
    const Buffer &buffer = program.buffers[index];
    if (buffer.kind != BufferKind::Cache)
      continue;
    Tensor cache(caches[earlier.size()], fmt::format("caches[{}]", earlier.size()));
    int64_t &pages = groupPages[buffer.cacheGroup];
    cache.expect(buffer.type, {pages, program.options.pageSize, buffer.rows(), buffer.columns()});
    pages = cache.extent(0);
    cache.expectDenseRows();
    cache.expectDistinct();
    if (!cache.isAligned())
      cache.refuse("needs an address and strides that are multiples of 16 bytes");
    if (std::ranges::any_of(earlier, [&](const Tensor &other) { return cache.mayOverlap(other); }))
      cache.refuse("overlaps an earlier cache");
    add(index, cache, {cache.stride(1), cache.stride(2)});
    earlier.push_back(cache);
  }
  for (const Operator &op : program.mainPlan().operators)
    if (auto keys = op.operand("key_cache");
        keys && placements[*keys].innerStride != placements[*op.operand("value_cache")].innerStride)
      throw BadInput(
          "the keys and values of '{}' have different strides between positions or heads", op.name);
  return groupPages;
}

} // namespace mpk::api
