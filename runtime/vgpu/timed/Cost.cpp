#include "runtime/vgpu/timed/Cost.h"

#include "runtime/vgpu/Timing.h"
#include "runtime/vgpu/timed/Opcode.h"

#include <cmath>

namespace mpk::vgpu {
namespace {

// In cycles, from the stall counts that ptxas writes into machine code. They are alike from sm_80
// on.
constexpr U16 kFloatLatency = 4;
constexpr U16 kAluLatency = 5;
constexpr U8 kBranchStall = 4;
/// One conditional branch in two may diverge, and then has a BSSY and a BSYNC of 8 cycles.
constexpr U8 kReconvergenceStall = 3;
/// A test for divergence comes before `bar.warp.sync`, and a WARPSYNC before a block's barrier.
constexpr U8 kConvergenceStall = 6;
constexpr U8 kMemoryIssueCycles = 4;

// Measured by others: see docs/virtual-gpu.md.
constexpr U8 kRedirectCycles = 12;
constexpr U16 kSpecialFunctionLatency = 18;

// Estimates of the sequences that ptxas writes.
constexpr U8 kDivisionSlots = 20;
constexpr U8 kWideDivisionSlots = 70;

Cost::Kind kindOfCopy(const Opcode &opcode) {
  if (opcode.has("mbarrier"))
    return Cost::ArriveAfterCopies;
  if (!opcode.has("bulk"))
    return opcode.has("global")         ? Cost::Copy
           : opcode.has("commit_group") ? Cost::CommitCopies
                                        : Cost::AwaitCopies;
  if (opcode.has("global"))
    return opcode.has("prefetch")     ? Cost::BulkPrefetch
           : opcode.has("bulk_group") ? Cost::BulkStore
                                      : Cost::BulkLoad;
  return opcode.has("wait_group") ? Cost::AwaitBulkStores : Cost::Control;
}

Cost::Kind kindOf(const Opcode &opcode) {
  bool changesWidth = opcode.is("cvt") && opcode.has("u32") && opcode.has("u64");
  if (opcode.is("mov", "cvta", "createpolicy") || changesWidth ||
      opcode.has("param", "param::entry"))
    return Cost::Free;
  if (opcode.is("cp"))
    return kindOfCopy(opcode);
  if (opcode.is("wgmma", "setmaxnreg"))
    return opcode.has("mma_async")      ? Cost::Product
           : opcode.has("commit_group") ? Cost::CommitProducts
           : opcode.has("wait_group")   ? Cost::AwaitProducts
                                        : Cost::Control;
  if (opcode.is("mbarrier"))
    return opcode.has("test_wait")  ? Cost::TestMbarrier
           : opcode.has("try_wait") ? Cost::TryMbarrier
                                    : Cost::UpdateMbarrier;
  if (opcode.is("bra", "brx", "ret", "exit", "trap", "brkpt", "activemask") ||
      opcode.has("warp", "proxy", "mbarrier_init"))
    return Cost::Control;
  constexpr std::pair<std::string_view, Cost::Kind> kByName[] = {
      {"ld", Cost::Load},         {"ldu", Cost::Load},
      {"st", Cost::Store},        {"atom", Cost::Atomic},
      {"red", Cost::Atomic},      {"prefetch", Cost::Prefetch},
      {"mma", Cost::Tensor},      {"ldmatrix", Cost::LoadMatrices},
      {"shfl", Cost::Exchange},   {"vote", Cost::Exchange},
      {"match", Cost::Exchange},  {"redux", Cost::Exchange},
      {"elect", Cost::Exchange},  {"bar", Cost::Barrier},
      {"barrier", Cost::Barrier}, {"fence", Cost::Fence},
      {"membar", Cost::Fence},    {"nanosleep", Cost::Sleep},
      {"stmatrix", Cost::Store}};
  for (auto [name, kind] : kByName)
    if (opcode.is(name))
      return kind;
  return Cost::Arithmetic;
}

/// Two units can add integers, so additions are bound by issue alone.
void chooseUnit(const Opcode &opcode, bool isSpecial, int arch, Cost &cost) {
  auto take = [&](Cost::Unit unit, int cycles) {
    cost.unit = unit;
    cost.unitCycles = U8(cycles);
  };
  bool isFloat = opcode.has("f32", "f16", "bf16", "f16x2", "bf16x2");
  if (opcode.has("f64"))
    take(Cost::Special, arch == 80 ? 4 : arch / 10 == 9 || arch / 10 == 10 ? 2 : 64);
  else if (isSpecial)
    take(Cost::Special, 8);
  else if (opcode.is("add", "sub", "mul", "fma", "mad") && isFloat)
    take(arch == 80 && opcode.has("f32") ? Cost::Multiplier : Cost::NoUnit, 2);
  else if (opcode.is("mul", "mad"))
    take(Cost::Multiplier, 2 * cost.issueSlots);
  else if (!opcode.is("add", "sub", "shl", "neg", "div", "rem", "sqrt", "rcp"))
    take(Cost::Logic, 2 * cost.issueSlots);
}

void priceArithmetic(const Opcode &opcode, int arch, Cost &cost) {
  bool isWide = opcode.has("u64", "s64", "b64");
  bool isExact = !opcode.has("approx");
  bool convertsKinds = opcode.is("cvt") && opcode.has("f32", "f64") &&
                       opcode.has("u32", "s32", "u64", "s64", "rni", "rzi", "rmi", "rpi");
  if (opcode.is("div", "rem", "sqrt", "rcp") && isExact)
    cost.issueSlots = isWide || opcode.has("f64") ? kWideDivisionSlots : kDivisionSlots;
  else
    cost.issueSlots = isWide ? 2 : 1;
  bool isSpecial = !isExact || convertsKinds || opcode.is("popc", "clz", "bfind", "brev");
  // The parts of a long sequence depend on each other.
  cost.latency = isSpecial ? kSpecialFunctionLatency
                           : (opcode.has("f32") ? kFloatLatency : kAluLatency) * cost.issueSlots;
  chooseUnit(opcode, isSpecial, arch, cost);
}

Caching cachingOf(const Opcode &opcode, const Semantics &semantics, bool hintsEvictFirst) {
  bool readsL1 = (opcode.is("ld", "ldu") || opcode.has("ca", "L1")) &&
                 semantics.scope < Scope::Gpu && !opcode.has("cg", "cv");
  return {.readsL1 = readsL1,
          .fillsL1 = readsL1 && !opcode.has("L1::no_allocate"),
          .isEvictedFirst = opcode.has("cs") || (hintsEvictFirst && opcode.has("L2::cache_hint")),
          .sectorsPerFetch = U8(opcode.has("L2::128B", "L2::256B") || opcode.is("prefetch") ? 4
                                : opcode.has("L2::64B")                                     ? 2
                                                                                            : 1)};
}

Cost costOf(const DraftOp &op, const Timing &timing, int arch, bool hintsEvictFirst) {
  Opcode opcode(op.statement->opcode);
  Cost cost{.kind = kindOf(opcode),
            .isInstruction = true,
            .latency = kAluLatency,
            .semantics = Semantics::of(op.statement->opcode),
            .caching = {}};
  cost.caching = cachingOf(opcode, cost.semantics, hintsEvictFirst);
  cost.movesMatrices = opcode.is("ldmatrix", "stmatrix");
  // A constant at a fixed address is an operand of the instruction that uses it.
  if (opcode.has("const") && !op.sources().empty() && !op.sources().front().isVirtual())
    cost.kind = Cost::Free;
  if (cost.kind == Cost::Arithmetic) {
    priceArithmetic(opcode, arch, cost);
  } else if (cost.kind == Cost::Tensor) {
    bool isHalfDepth = opcode.has("m16n8k4") || (opcode.has("m16n8k8") && !opcode.has("tf32"));
    cost.latency = U16(timing.mmaCycles);
    cost.unit = Cost::TensorCore;
    cost.unitCycles = U8(std::max(std::round(timing.mmaIntervalCycles / (1 + isHalfDepth)), 1.0));
  } else if (cost.kind >= Cost::Exchange && cost.kind <= Cost::Copy) {
    cost.unit = Cost::Memory;
    cost.unitCycles = kMemoryIssueCycles;
  } else if (opcode.is("bra", "brx")) {
    cost.isBranch = true;
    cost.issueSlots += op.guard.isVirtual();
    cost.stallCycles = kBranchStall + (op.guard.isVirtual() ? kReconvergenceStall : 0);
    cost.takenCycles = kRedirectCycles;
  } else if (opcode.is("bar", "barrier")) {
    cost.issueSlots = opcode.has("warp") ? 3 : 2;
    cost.stallCycles = kConvergenceStall;
  } else if (opcode.has("proxy")) {
    // It follows the warp's accesses through the queue of shared memory.
    cost.takenCycles = U8(std::min(timing.sharedCycles, 255.0));
  }
  return cost;
}

/// Whether this is the op that does its instruction's work.
bool isPrincipal(const Draft &draft, size_t index) {
  const DraftOp &op = draft.ops[index];
  Opcode opcode(op.statement->opcode);
  if (opcode.is("ld", "ldu"))
    return op.op.bytes != 0;
  if (opcode.is("bar", "barrier"))
    return op.resultCount == 0;
  if (op.isAppendix)
    return false;
  return index + 1 == draft.ops.size() || draft.ops[index + 1].statement != op.statement ||
         draft.ops[index + 1].isAppendix;
}

Cost::Kind kindOfAccessory(const DraftOp &op) {
  if (!op.sources().empty())
    return Cost::Free;
  for (const ptx::Operand &operand : op.statement->operands) {
    if (operand.name == "%globaltimer")
      return Cost::ReadNanoseconds;
    if (operand.name == "%clock" || operand.name == "%clock64")
      return Cost::ReadCycles;
  }
  // It reads a barrier's votes, or a special register.
  return Opcode(op.statement->opcode).is("bar", "barrier") ? Cost::Control : Cost::Arithmetic;
}

/// A policy is a value, which ops do not carry. So hints count only if all policies are alike.
bool allPoliciesEvictFirst(const Draft &draft) {
  bool found = false;
  for (const DraftOp &op : draft.ops) {
    if (!op.statement->opcode.starts_with("createpolicy"))
      continue;
    if (!Opcode(op.statement->opcode).has("L2::evict_first"))
      return false;
    found = true;
  }
  return found;
}

} // namespace

std::vector<Cost> costsOf(const Draft &draft, const Timing &timing, int arch) {
  bool hintsEvictFirst = allPoliciesEvictFirst(draft);
  std::vector<Cost> costs(draft.ops.size());
  for (size_t index = 0; index < costs.size(); ++index) {
    if (isPrincipal(draft, index)) {
      costs[index] = costOf(draft.ops[index], timing, arch, hintsEvictFirst);
    } else {
      costs[index].kind = kindOfAccessory(draft.ops[index]);
      // A special register takes about as long to read as shared memory.
      costs[index].latency = U16(timing.sharedCycles);
    }
  }
  return costs;
}

void addRegisters(Kernel &kernel) {
  for (size_t index = 0; index < kernel.ops.size(); ++index) {
    const Op &op = kernel.ops[index];
    const OpInfo &info = kernel.info[index];
    Cost &cost = kernel.costs[index];
    auto add = [&](Operand operand, bool isPredicate) {
      if (isPredicate ? operand / 2 != kTrue : operand >= 0)
        cost.registers[cost.registerCount++] =
            isPredicate ? kernel.rowCount + operand / 2 : operand;
    };
    for (int slot = 0; slot < info.operandCount; ++slot)
      add(op.operands[slot], info.predicateOperands >> slot & 1);
    add(op.guard, true);
    cost.isGuarded = op.guard / 2 != kTrue;
    cost.resultCount = info.resultCount;
  }
}

} // namespace mpk::vgpu
