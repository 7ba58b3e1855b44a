#include "tools/measure/LayerStack.h"

#include "compiler/Reschedule.h"

#include <algorithm>
#include <numeric>

namespace mpk {
namespace {

/// With fewer, what reaches all layers cannot be told from the first one's input.
constexpr size_t kFewestLayers = 3;

/// For each buffer, the operators of a plan from its first user to its last.
std::vector<Range> usesOf(const Program &program, const Plan &plan) {
  std::vector<Range> uses(program.buffers.size());
  const std::vector<Operator> &operators = plan.operators;
  for (int64_t index = 0; index < std::ssize(operators); ++index)
    for (const auto &[role, buffer] : operators[index].operands)
      uses[buffer] = {uses[buffer].size() == 0 ? index : uses[buffer].begin, index + 1};
  return uses;
}

std::map<std::string, uint32_t> indicesByName(const Plan &plan) {
  std::map<std::string, uint32_t> indices;
  for (uint32_t index = 0; index < plan.operators.size(); ++index)
    indices[plan.operators[index].name] = index;
  return indices;
}

Plan without(const Plan &plan, const std::set<uint32_t> &dropped) {
  Plan rest{.rows = plan.rows, .isPrompt = plan.isPrompt};
  std::map<uint32_t, uint32_t> moved;
  for (uint32_t index = 0; index < plan.operators.size(); ++index)
    if (!dropped.contains(index)) {
      moved[index] = rest.operators.size();
      rest.operators.push_back(plan.operators[index]);
    }
  for (const Task &task : plan.tasks)
    if (moved.contains(task.source))
      rest.tasks.push_back({moved[task.source], task.tile, std::nullopt, {}, {}});
  return rest;
}

/// The kernel has each cache's group compiled in, and a program may leave no group empty.
void restoreCacheGroups(Program &cut, const Program &whole) {
  std::set<int64_t> groups;
  for (Buffer &cache : cut.buffers)
    if (cache.kind == BufferKind::Cache) {
      cache.cacheGroup = std::ranges::find(whole.buffers, cache.name, &Buffer::name)->cacheGroup;
      groups.insert(cache.cacheGroup);
    }
  for (const Buffer &cache : whole.buffers)
    if (cache.kind == BufferKind::Cache && groups.insert(cache.cacheGroup).second)
      cut.buffers.push_back(cache);
}

} // namespace

/// A layer starts at the last place before its attention that only one tensor crosses, apart from
/// those that reach all layers, such as positions.
std::vector<LayerStack::Edge> LayerStack::findEdges(const Program &program, const Plan &plan) {
  const std::vector<Operator> &operators = plan.operators;
  std::vector<int64_t> attentions;
  for (int64_t index = 0; index < std::ssize(operators); ++index)
    if (operators[index].operand("key"))
      attentions.push_back(index);
  if (attentions.size() < kFewestLayers)
    return {};
  int64_t lastButOne = attentions[attentions.size() - 2];
  std::vector<Range> uses = usesOf(program, plan);
  std::vector<std::vector<uint32_t>> crossing(operators.size());
  for (uint32_t index = 0; index < uses.size(); ++index) {
    const Buffer &buffer = program.buffers[index];
    bool reachesAll = uses[index].begin < attentions.front() && uses[index].end > lastButOne;
    if ((buffer.isPlanned() || buffer.kind == BufferKind::Output) && !reachesAll)
      for (int64_t place = uses[index].begin + 1; place < uses[index].end; ++place)
        crossing[place].push_back(index);
  }
  std::vector<Edge> edges;
  int64_t earlier = 0;
  for (int64_t attention : attentions) {
    int64_t place = attention;
    while (place > earlier && crossing[place].size() != 1)
      --place;
    if (place == earlier)
      return {};
    edges.push_back({place, crossing[place].front()});
    earlier = attention;
  }
  return edges;
}

LayerStack::LayerStack(const Artifact &whole) : whole(&whole) {
  for (const Plan &plan : whole.program.plans)
    edges.push_back(findEdges(whole.program, plan));
}

std::optional<LayerStack> LayerStack::of(const Artifact &whole) {
  LayerStack stack(whole);
  for (size_t plan = 0; plan < stack.edges.size(); ++plan)
    if (!stack.hasSeparateLayers(plan))
      return std::nullopt;
  stack.describeWork();
  return stack;
}

bool LayerStack::hasSeparateLayers(size_t plan) const {
  const Program &program = whole->program;
  if (edges[plan].empty() || edges[plan].size() != size())
    return false;
  std::vector<Range> uses = usesOf(program, program.plans[plan]);
  const Buffer &passed = program.buffers[edges[plan].back().input];
  for (size_t layer = 0; layer + 1 < size(); ++layer) {
    const Buffer &input = program.buffers[edges[plan][layer].input];
    if (input.kind != BufferKind::Scratch || input.type != passed.type ||
        input.shape != passed.shape || !isSelfContained(layer, plan, uses))
      return false;
  }
  return true;
}

Range LayerStack::operatorsOf(size_t layer, size_t plan) const {
  return {edges[plan][layer].firstOperator, layer + 1 < size()
                                                ? edges[plan][layer + 1].firstOperator
                                                : std::ssize(whole->program.plans[plan].operators)};
}

/// A matrix that layers share may stay in L2 between them, and a named output cannot be left out.
bool LayerStack::isSelfContained(size_t layer, size_t plan, std::span<const Range> uses) const {
  const Program &program = whole->program;
  Range own = operatorsOf(layer, plan);
  for (int64_t index = own.begin; index < own.end; ++index)
    for (const auto &[role, used] : program.plans[plan].operators[index].operands) {
      const Buffer &buffer = program.buffers[used];
      bool isShared = uses[used].begin < own.begin || uses[used].end > own.end;
      bool outlasts = buffer.isPlanned() && uses[used].begin >= own.begin && isShared;
      if (buffer.kind == BufferKind::Output || (outlasts && used != edges[plan][layer + 1].input) ||
          (buffer.kind == BufferKind::Weight && buffer.rows() > 1 && isShared))
        return false;
    }
  return true;
}

/// A case of the kernel's switch stands for an operator's types, depths, window and layout.
void LayerStack::describeWork() {
  const Program &program = whole->program;
  works.resize(size());
  for (size_t planIndex = 0; planIndex < program.plans.size(); ++planIndex) {
    const Plan &plan = program.plans[planIndex];
    std::vector<std::vector<int64_t>> tiles(plan.operators.size());
    for (const auto &[source, tile, worker, waits, signals] : plan.tasks)
      tiles[source].insert(tiles[source].end(),
                           {tile[0].begin, tile[0].end, tile[1].begin, tile[1].end});
    for (size_t layer = 0; layer + 1 < size(); ++layer)
      for (auto [source, end] = operatorsOf(layer, planIndex); source < end; ++source) {
        std::vector<int64_t> &work = works[layer];
        work.push_back(whole->kernel.kinds[planIndex][source]);
        work.insert(work.end(), tiles[source].begin(), tiles[source].end());
      }
  }
}

/// It has no schedule, and all its caches are in one group.
Program LayerStack::withOnly(const std::set<size_t> &kept) const {
  const Program &program = whole->program;
  std::vector<std::set<uint32_t>> dropped(program.plans.size());
  std::vector<uint32_t> standIns(program.buffers.size());
  std::iota(standIns.begin(), standIns.end(), 0);
  for (size_t layer = 0; layer + 1 < size(); ++layer) {
    if (kept.contains(layer))
      continue;
    for (size_t plan = 0; plan < edges.size(); ++plan) {
      for (auto [index, end] = operatorsOf(layer, plan); index < end; ++index)
        dropped[plan].insert(index);
      standIns[edges[plan][layer + 1].input] = standIns[edges[plan][layer].input];
    }
  }

  Program cut{.options = program.options, .buffers = {}, .plans = {}, .tiledFor = program.tiledFor};
  std::map<uint32_t, uint32_t> moved;
  for (size_t plan = 0; plan < program.plans.size(); ++plan)
    for (Operator &op :
         cut.plans.emplace_back(without(program.plans[plan], dropped[plan])).operators)
      for (auto &[role, buffer] : op.operands) {
        auto [place, isNew] = moved.try_emplace(standIns[buffer], cut.buffers.size());
        if (isNew)
          cut.buffers.emplace_back(program.buffers[place->first]).cacheGroup = 0;
        buffer = place->second;
      }
  return cut;
}

Artifact LayerStack::cut(const std::set<size_t> &kept) const {
  Artifact cut{"", rescheduled(withOnly(kept)), whole->kernel};
  restoreCacheGroups(cut.program, whole->program);
  for (size_t plan = 0; plan < cut.program.plans.size(); ++plan) {
    std::map<std::string, uint32_t> indices = indicesByName(whole->program.plans[plan]);
    cut.kernel.kinds[plan].clear();
    for (const Operator &op : cut.program.plans[plan].operators)
      cut.kernel.kinds[plan].push_back(whole->kernel.kinds[plan][indices.at(op.name)]);
  }
  return cut;
}

} // namespace mpk
