#include "runtime/tasks/CheckedProgram.h"

#include "runtime/tasks/BufferRules.h"
#include "support/Arithmetic.h"

#include <algorithm>

namespace mpk {
namespace {

void checkTile(const CheckedOperator &checked, const Tile &tile) {
  Tile extent = checked.extent();
  for (int axis : {0, 1}) {
    Range range = tile[axis];
    if (range.begin < 0 || range.size() < 1 || range.end > extent[axis].end)
      throw BadInput("a task has the range {}:{}; expected one within 0:{}", range.begin, range.end,
                     extent[axis].end);
    if (checked.takesOneIndex(axis) && range.size() != 1)
      throw BadInput("a task has the range {}:{}; expected a single index", range.begin, range.end);
  }
}

/// The verifier takes a task to read all its inputs before it writes, but real ones interleave.
void checkResultsStandApart(const Program &program, std::span<const Access> accesses) {
  for (const Access &written : accesses) {
    const Buffer &result = program.buffers[written.buffer];
    if (!written.writes || result.kind == BufferKind::Cache)
      continue;
    for (const Access &access : accesses) {
      const Buffer &other = program.buffers[access.buffer];
      bool shareArena = result.offset && other.offset &&
                        Range{*result.offset, *result.offset + result.bytes()}.overlaps(
                            {*other.offset, *other.offset + other.bytes()});
      if (&other == &result ? !access.writes : shareArena)
        throw BadInput("it writes '{}' over its operand '{}'; no task works in place", result.name,
                       other.name);
    }
  }
}

BufferUsers usersOfBuffers(const Program &program, const Plan &plan) {
  BufferUsers users(program.buffers.size());
  for (uint32_t index = 0; index < plan.operators.size(); ++index)
    for (const auto &[role, buffer] : plan.operators[index].operands)
      users[buffer].push_back(index);
  return users;
}

void checkPlanRows(const Program &program) {
  size_t most = program.isNetwork ? 1 : device::kMaxPlans;
  if (program.plans.empty() || program.plans.size() > most)
    throw BadInput("it has {} plans; expected 1 to {}", program.plans.size(), most);
  if (program.mainPlan().isPrompt || std::ranges::any_of(program.decodePlans(), &Plan::isPrompt))
    throw BadInput("only its last plan, after the main one, can be a prompt plan");
  if (int64_t rows = program.promptRows();
      rows < program.options.maxRows || rows > device::kMaxPromptRows)
    throw BadInput("its prompt plan has {} rows; expected {} to {}", rows, program.options.maxRows,
                   device::kMaxPromptRows);
  if (program.mainPlan().rows != program.options.maxRows)
    throw BadInput("its main plan has {} rows; expected max_rows, {}", program.mainPlan().rows,
                   program.options.maxRows);
  for (size_t index = 1; index < program.decodePlans().size(); ++index)
    if (int64_t rows = program.plans[index].rows, before = program.plans[index - 1].rows;
        rows < 1 || rows >= before)
      throw BadInput("a plan has {} rows; expected fewer than the {} of the plan before it", rows,
                     before);
}

/// Otherwise a row's results would depend on the size of its step.
void checkSameResults(const Plan &main, const CheckedPlan &checked) {
  std::map<std::string_view, const Operator *> unmatched;
  for (const Operator &op : main.operators)
    unmatched[op.name] = &op;
  for (uint32_t source = 0; source < checked.plan.operators.size(); ++source) {
    const Operator &op = checked.plan.operators[source];
    auto match = unmatched.extract(op.name);
    if (!match || match.mapped()->kind != op.kind)
      throw BadOperator(checked, source, "the main plan has no such operator");
    if (auto name = checked[source].signature().findDifference(op, *match.mapped()))
      throw BadOperator(
          checked, source,
          fmt::format("its '{}' differs from the main plan's, and all plans must give "
                      "the same results",
                      *name));
  }
  if (!unmatched.empty())
    throw BadInput("the plan for {} rows lacks the operator '{}'", checked.plan.rows,
                   unmatched.begin()->first);
}

void checkExchanges(const Program &program) {
  bool hasInboxes = program.bytesOfKind(BufferKind::Inbox) != 0;
  bool hasSystemEvents = std::ranges::any_of(
      program.plans, [](const Plan &plan) { return !plan.systemEvents.empty(); });
  if (program.options.gpus == 1 && (hasSystemEvents || hasInboxes))
    throw BadInput("it has inboxes or events of system scope, which need tensor_parallel");
  if (program.options.gpus != 1 && !hasInboxes)
    throw BadInput("it is for {} GPUs, which exchange nothing", program.options.gpus);
}

} // namespace

BadOperator::BadOperator(const CheckedPlan &checked, uint32_t index, std::string_view reason)
    : BadInput("operator '{}': {}{}", checked.plan.operators[index].name, reason,
               checked.mention()),
      planIndex(checked.index), index(index) {}

CheckedPlan::CheckedPlan(const Program &program, uint32_t index)
    : program(program), index(index), plan(program.plans[index]),
      users(usersOfBuffers(program, plan)), rowLimits(program.buffers.size()) {
  constexpr Tile kFirstTile = {{{0, 1}, {0, 1}}};
  std::set<int64_t> thresholds = {0};
  uint32_t blamed = 0;
  try {
    for (; blamed < plan.operators.size(); ++blamed) {
      const CheckedOperator &checked = *operators.emplace_back(
          CheckedOperator::create({program, plan, plan.operators[blamed], users}));
      checkResultsStandApart(program, checked.accesses(kFirstTile));
    }
    for (const Task &task : plan.tasks) {
      blamed = task.source;
      checkTile(*operators[task.source], task.tile);
      thresholds.insert(activeFrom(task));
      if (std::optional<int> axis = operators[task.source]->rowAxis(); axis && !plan.isPrompt) {
        int64_t &limit = rowLimits[plan.operators[task.source].operand("output").value()];
        limit = std::max({limit, plan.rows, task.tile[*axis].end});
      }
    }
  } catch (const BadInput &error) {
    throw BadOperator(*this, blamed, error.what());
  }
  forms.assign(thresholds.begin(), thresholds.end());
  checkTeams();
}

/// The verifier takes a team's members to write apart. Tiles that overlap and pass this leave a
/// gap.
void CheckedPlan::checkTeams() const {
  auto areaOf = [](const Tile &tile) { return tile[0].size() * tile[1].size(); };
  std::vector<int64_t> areas(operators.size());
  for (const Task &task : plan.tasks) {
    const CheckedOperator &checked = *operators[task.source];
    if (!checked.isTeam())
      continue;
    areas[task.source] += areaOf(task.tile);
    if (areas[task.source] > areaOf(checked.extent()))
      throw BadOperator(*this, task.source, "the tiles of its tasks overlap");
  }
}

std::vector<Access> CheckedPlan::accesses(const Task &task) const {
  Tile tile = task.tile;
  if (std::optional<int> axis = operators[task.source]->rowAxis(); axis && plan.isPrompt)
    tile[*axis] = {0, plan.rows};
  std::vector<Access> all = operators[task.source]->accesses(tile);
  for (Access &access : all)
    if (int64_t limit = rowLimits[access.buffer]; limit != 0)
      access.rows.end = std::min(access.rows.end, limit);
  std::erase_if(all, [](const Access &access) { return access.rows.size() <= 0; });
  return all;
}

std::optional<std::string> CheckedPlan::findGap() const {
  std::vector<std::vector<Tile>> tiles(plan.operators.size());
  for (const Task &task : plan.tasks)
    tiles[task.source].push_back(task.tile);
  for (uint32_t source = 0; source < tiles.size(); ++source) {
    Tile extent = operators[source]->extent();
    if (std::optional<int> axis = operators[source]->rowAxis())
      extent[*axis].end = plan.rows;
    std::ranges::sort(tiles[source], {}, [](const Tile &tile) { return tile[1].begin; });
    // A gap starts at 0 or where some tile ends.
    std::set<int64_t> starts = {0};
    for (const Tile &tile : tiles[source])
      if (tile[0].end < extent[0].end)
        starts.insert(tile[0].end);
    for (int64_t first : starts) {
      int64_t covered = 0;
      for (const Tile &tile : tiles[source])
        if (tile[0].overlaps({first, first + 1}) && tile[1].begin <= covered)
          covered = std::max(covered, tile[1].end);
      if (covered < extent[1].end)
        return fmt::format("no task of '{}' computes [{}, {}]", plan.operators[source].name, first,
                           covered);
    }
  }
  return std::nullopt;
}

void CheckedPlan::requireWorkers() const {
  for (const Task &task : plan.tasks)
    if (!task.worker)
      throw BadOperator(*this, task.source, "a task has no worker; mpk-place gives it one");
}

std::string CheckedPlan::mention() const {
  if (plan.isPrompt)
    return " (in the prompt plan)";
  return index == 0 ? "" : fmt::format(" (in the plan for {} rows)", plan.rows);
}

CheckedProgram::CheckedProgram(const Program &program) : program(program) {
  program.options.check();
  checkBuffers(program);
  checkPlanRows(program);
  checkExchanges(program);
  for (uint32_t index = 0; index < program.plans.size(); ++index)
    findRing(checkedPlans.emplace_back(program, index));
  for (const CheckedPlan &checked : checkedPlans)
    findSharedBytes(checked);
  for (const CheckedPlan &checked : plans().subspan(1))
    if (!checked.plan.isPrompt)
      checkSameResults(program.mainPlan(), checked);
}

bool CheckedProgram::usesWarpgroups() const {
  const CheckedPlan &last = checkedPlans.back();
  for (uint32_t source = 0; source < last.plan.operators.size(); ++source)
    if (last[source].usesWarpgroups())
      return true;
  return false;
}

void CheckedProgram::findRing(const CheckedPlan &checked) {
  for (uint32_t source = 0; source < checked.plan.operators.size(); ++source)
    if (std::optional<RingLayout> own = checked[source].ring()) {
      if (sharedRing && own != sharedRing)
        throw BadOperator(checked, source,
                          "its ring differs from an earlier operator's, and a kernel has one");
      sharedRing = own;
    }
}

void CheckedProgram::findSharedBytes(const CheckedPlan &checked) {
  const Target &target = program.options.target;
  int64_t ringBytes = sharedRing ? sharedRing->sharedBytes() : 0;
  dynamicBytes = std::max(dynamicBytes, ringBytes + device::kStepSharedBytes);
  for (uint32_t source = 0; source < checked.plan.operators.size(); ++source) {
    // It would also borrow registers from loaders that do not exist.
    if (checked[source].liesOverRing() && !sharedRing)
      throw BadOperator(checked, source, "it has 'over_ring', and no operator has a ring");
    int64_t start = checked[source].liesOverRing() ? sizeof(device::RingControl) : ringBytes;
    int64_t limit = taskSharedLimit(target) - start;
    int64_t bytes = checked[source].sharedBytes();
    if (bytes > limit)
      throw BadOperator(
          checked, source,
          fmt::format("it needs {} bytes of shared memory, and {} has {} for a task{}", bytes,
                      target.name, std::max<int64_t>(limit, 0),
                      sharedRing ? " beside the ring" : ""));
    dynamicBytes = std::max(dynamicBytes, start + bytes);
  }
}

int64_t taskSharedLimit(const Target &target) {
  return target.sharedBytes - roundUp(sizeof(device::WorkerState), 128);
}

} // namespace mpk
