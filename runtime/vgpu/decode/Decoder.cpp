#include "runtime/vgpu/decode/Decoder.h"

#include "runtime/vgpu/decode/Forms.h"
#include "runtime/vgpu/decode/RegisterAllocator.h"
#include "runtime/vgpu/decode/RegisterWatch.h"
#include "runtime/vgpu/timed/MachineCode.h"
#include "runtime/vgpu/timed/Omission.h"
#include "runtime/vgpu/timed/Scheduler.h"

#include <algorithm>
#include <atomic>
#include <limits>
#include <unordered_map>

namespace mpk::vgpu {
namespace {

/// Each indirect branch has a copy of its list.
constexpr size_t kMaxBranchTargets = 1 << 22;

Draft emitOps(const ptx::Module &module, const ptx::Entry &entry, const Symbols &symbols) {
  [[clang::no_destroy]] static const ptx::Statement finalExit{"exit", {}, {}, 0, 0, {}, {}};
  Draft draft;
  Emitter emitter(symbols, entry, chooseIsa(), draft);
  std::unordered_map<std::string_view, const Form *> formOf;
  std::vector<size_t> firstOp;
  size_t branchTargets = 0;
  auto decode = [&](const ptx::Statement &statement) {
    firstOp.push_back(draft.ops.size());
    emitter.begin(statement);
    const Form *&form = formOf[statement.opcode];
    if (!form)
      form = instructionForms().find(statement.opcode);
    if (!form)
      emitter.refuse("the virtual GPU does not know this instruction with these modifiers");
    if (module.arch < form->since)
      emitter.refuse("needs sm_{} or later, and the target is sm_{}", form->since, module.arch);
    if ((form->reach != Form::AllTargets && !module.archSuffix) ||
        (form->reach == Form::ThatTargetAlone && module.arch != form->since))
      emitter.refuse("needs the target sm_{}a{}", form->since,
                     form->reach == Form::SpecificTargets ? ", or a later one with a suffix" : "");
    form->decode(emitter);
    for (size_t op = firstOp.back(); op < draft.ops.size(); ++op)
      branchTargets += draft.ops[op].targets.size();
    if (branchTargets > kMaxBranchTargets)
      emitter.refuse("a kernel's branches may have at most {} targets", kMaxBranchTargets);
  };
  std::ranges::for_each(entry.statements, decode);
  decode(finalExit);

  for (DraftOp &op : draft.ops)
    for (size_t &target : op.targets)
      target = firstOp[target];
  return draft;
}

void assignRanks(Draft &draft, const ControlFlow &flow) {
  U32 rank = 0;
  for (int block : flow.order)
    for (size_t index = flow.blocks[block].begin; index < flow.blocks[block].end; ++index)
      draft.ops[index].op.rank = rank++;
}

void markUsedResults(const Draft &draft, Kernel &kernel) {
  std::vector<bool> isUsed(draft.virtualCount);
  for (const DraftOp &op : draft.ops)
    for (const Slot &slot : op.sources())
      if (slot.kind == Slot::VirtualRow)
        isUsed[slot.id] = true;
  for (size_t index = 0; index < draft.ops.size(); ++index)
    for (size_t result = 0; result < draft.ops[index].resultCount; ++result)
      kernel.info[index].usedResults |= isUsed[draft.ops[index].slots[result].id] << result;
}

/// Writes the kernel's ops, with real operands for virtual ones.
class Assembler {
public:
  Assembler(const RegisterAssignment &registers, Kernel &kernel)
      : registers(registers), kernel(kernel) {}

  void append(const DraftOp &draft) {
    const ptx::Statement &statement = *draft.statement;
    Op op = draft.op;
    OpInfo info{std::string(statement.opcode), statement.line,        statement.source,
                statement.inlinedAt,           U8(draft.resultCount), U8(draft.slots.size())};
    op.guard = encode(draft.guard, statement.line);
    for (size_t index = 0; index < draft.slots.size(); ++index) {
      op.operands.at(index) = encode(draft.slots[index], statement.line);
      info.predicateOperands |= draft.slots[index].isPredicate() << index;
    }

    std::vector<S64> distances(draft.targets.size());
    std::ranges::transform(draft.targets, distances.begin(),
                           [&](size_t target) { return S64(target - kernel.ops.size()); });
    if (draft.isIndirect) {
      op.immediate = S64(kernel.branchTables.size());
      kernel.branchTables.push_back(distances);
    } else if (!distances.empty()) {
      op.immediate = distances[0];
    }
    kernel.ops.push_back(op);
    kernel.info.push_back(std::move(info));
  }

  void finish() {
    kernel.rowCount = registers.rowCount;
    kernel.predicateCount = registers.predicateCount;
    kernel.constants.resize(constants.size());
    for (auto [value, operand] : constants)
      kernel.constants.end()[operand].fill(value);
  }

private:
  Operand encode(Slot slot, int line) {
    int operand = kTrue + slot.isNegated;
    if (slot.kind == Slot::VirtualRow)
      operand = registers.numbers[slot.id];
    else if (slot.kind == Slot::VirtualPredicate)
      operand = 2 * registers.numbers[slot.id] + slot.isNegated;
    else if (slot.kind == Slot::ConstantRow)
      operand = constants.try_emplace(slot.id, -1 - int(constants.size())).first->second;
    if (std::abs(operand) > std::numeric_limits<Operand>::max())
      refusePtx(line, "the kernel has too many live registers or different constants");
    return Operand(operand);
  }

  const RegisterAssignment &registers;
  Kernel &kernel;
  std::unordered_map<U32, int> constants;
};

} // namespace

Kernel decodeKernel(const ptx::Module &module, const ptx::Entry &entry,
                    const GlobalPlacer &placeGlobal, const std::optional<TimedDecoding> &timed) {
  static std::atomic<U64> decodedKernels;
  Kernel kernel;
  kernel.serialNumber = decodedKernels++;
  kernel.name = entry.name;
  kernel.bounds = entry.bounds;
  kernel.arch = module.arch;
  kernel.files.insert(module.files.begin(), module.files.end());

  Draft draft = emitOps(module, entry, Symbols(module, entry, placeGlobal, kernel));
  ControlFlow flow(draft);
  if (timed) {
    kernel.costs = costsOf(draft, timed->timing, timed->arch);
    fuseOps(draft, flow, kernel.costs);
    addTupleMoves(draft, kernel.costs);
    scheduleOps(draft, flow, kernel.costs, timed->registersPerThread);
    markCarriedLoads(draft, flow, kernel.costs);
    layOutCode(kernel.costs);
    if (timed->omitsProducts)
      omitProducts(draft, kernel.costs);
  }
  if (!timed || !timed->omitsProducts)
    watchProductRegisters(draft, kernel);
  if (!kernel.registerUses.empty())
    flow = ControlFlow(draft);
  assignRanks(draft, flow);
  RegisterAssignment registers = allocateRegisters(draft, flow);
  Assembler assembler(registers, kernel);
  for (const DraftOp &op : draft.ops)
    assembler.append(op);
  assembler.finish();
  markUsedResults(draft, kernel);
  if (timed)
    addRegisters(kernel);
  return kernel;
}

} // namespace mpk::vgpu
