#include "runtime/vgpu/timed/Cost.h"

#include "runtime/vgpu/Timing.h"
#include "runtime/vgpu/decode/Emitter.h"

#include <algorithm>

namespace mpk::vgpu {
namespace {

// Estimates of what ptxas makes of an instruction, in cycles. They are alike from sm_80 on.
constexpr U16 kAluLatency = 5;
constexpr U16 kSpecialFunctionLatency = 18;
constexpr U8 kBranchCycles = 10;
constexpr U8 kDivisionSlots = 20;
constexpr U8 kWideDivisionSlots = 70;

class Opcode {
public:
  explicit Opcode(std::string_view text) : words(splitOpcode(text)) {}

  template <typename... Words>
  bool is(Words... names) const {
    return ((words[0] == names) || ...);
  }
  template <typename... Words>
  bool has(Words... wanted) const {
    return ((std::ranges::find(words, std::string_view(wanted)) != words.end()) || ...);
  }

private:
  std::vector<std::string_view> words;
};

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
  if (opcode.is("mbarrier"))
    return opcode.has("test_wait")  ? Cost::TestMbarrier
           : opcode.has("try_wait") ? Cost::TryMbarrier
                                    : Cost::UpdateMbarrier;
  if (opcode.is("bra", "brx", "ret", "exit", "trap", "activemask") ||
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
      {"membar", Cost::Fence},    {"nanosleep", Cost::Sleep}};
  for (auto [name, kind] : kByName)
    if (opcode.is(name))
      return kind;
  return Cost::Arithmetic;
}

void priceArithmetic(const Opcode &opcode, Cost &cost) {
  bool isWide = opcode.has("u64", "s64", "b64", "f64");
  bool isExact = !opcode.has("approx");
  bool convertsKinds = opcode.is("cvt") && opcode.has("f32", "f64") &&
                       opcode.has("u32", "s32", "u64", "s64", "rni", "rzi", "rmi", "rpi");
  if (opcode.is("div", "rem", "sqrt", "rcp") && isExact)
    cost.issueSlots = isWide ? kWideDivisionSlots : kDivisionSlots;
  else
    cost.issueSlots = isWide ? 2 : 1;
  bool isSpecial = !isExact || convertsKinds || opcode.is("popc", "clz", "bfind", "brev");
  // The parts of a long sequence depend on each other.
  cost.latency = isSpecial ? kSpecialFunctionLatency : kAluLatency * cost.issueSlots;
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

Cost costOf(const ptx::Statement &statement, const Timing &timing, bool hintsEvictFirst) {
  Opcode opcode(statement.opcode);
  Cost cost{.kind = kindOf(opcode),
            .isInstruction = true,
            .latency = kAluLatency,
            .semantics = Semantics::of(statement.opcode),
            .caching = {}};
  cost.caching = cachingOf(opcode, cost.semantics, hintsEvictFirst);
  if (cost.kind == Cost::Arithmetic) {
    priceArithmetic(opcode, cost);
  } else if (cost.kind == Cost::Tensor) {
    bool isHalfDepth = opcode.has("m16n8k4") || (opcode.has("m16n8k8") && !opcode.has("tf32"));
    cost.latency = U16(timing.mmaCycles);
    cost.busyCycles = U8(std::max(timing.mmaIntervalCycles / (isHalfDepth ? 2 : 1), 1.0));
  } else if (opcode.is("bra", "brx")) {
    cost.busyCycles = kBranchCycles;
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
  return index + 1 == draft.ops.size() || draft.ops[index + 1].statement != op.statement;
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

std::vector<Cost> costsOf(const Draft &draft, const Timing &timing) {
  bool hintsEvictFirst = allPoliciesEvictFirst(draft);
  std::vector<Cost> costs(draft.ops.size());
  for (size_t index = 0; index < costs.size(); ++index) {
    if (isPrincipal(draft, index)) {
      costs[index] = costOf(*draft.ops[index].statement, timing, hintsEvictFirst);
    } else {
      costs[index].kind = kindOfAccessory(draft.ops[index]);
      costs[index].latency = kAluLatency;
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
    cost.resultCount = info.resultCount;
  }
}

} // namespace mpk::vgpu
