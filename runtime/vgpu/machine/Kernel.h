#ifndef MPK_RUNTIME_VGPU_MACHINE_KERNEL_H
#define MPK_RUNTIME_VGPU_MACHINE_KERNEL_H

#include "runtime/vgpu/machine/Products.h"
#include "runtime/vgpu/ptx/Syntax.h"
#include "runtime/vgpu/timed/Cost.h"

#include <string>

namespace mpk::vgpu {

class Warp;
struct Op;

constexpr int kWarpSize = 32;

/// One bit per lane.
using Mask = U32;
constexpr Mask kAllLanes = ~Mask(0);

/// A 32-bit register of every lane. A 64-bit register is two rows, its low and its high half. In
/// a narrower one the upper bits mean nothing.
struct alignas(64) Row : std::array<U32, kWarpSize> {};

/// A row: the warp's own from 0 up, the kernel's constants from -1 down. Or a predicate: twice its
/// number, plus one for its negation.
using Operand = S16;
constexpr Operand kTrue = 0;

/// The first rows, and the first predicates after kTrue, which no register is given. Lanes that
/// meet at different instructions pool their operands there.
constexpr int kSpareOperands = 6;

/// Executes `op` for `lanes`, of which there is at least one. Returns the op with which all active
/// lanes go on, or null after telling the warp what has become of them.
using Handler = const Op *(*)(Warp & warp, const Op *op, Mask lanes);

/// A decoded instruction, or one of the few steps that an instruction is made of.
struct alignas(64) Op {
  Handler run = nullptr;
  /// An address's displacement, the distance to a branch's target, or as the handler says.
  S64 immediate = 0;
  /// The op's place in an order where a loop precedes its exits and two arms precede their join.
  /// Of a warp's divergent lanes the lowest run first, so they reconverge as early as they can.
  U32 rank = 0;
  Operand guard = kTrue;
  /// As the handler says.
  U8 mode = 0;
  /// Of a memory access: where, how much per lane, and in what pieces.
  Space space = Space::Generic;
  U8 bytes = 0;
  U8 elementBytes = 0;
  /// The results, then the sources.
  std::array<Operand, 16> operands = {};
};

/// What is known of an op besides what it needs to run.
struct OpInfo {
  std::string opcode;
  int line = 0;
  ptx::SourceLine source;
  std::vector<ptx::SourceLine> inlinedAt;
  U8 resultCount = 0;
  U8 operandCount = 0;
  /// One bit for each operand that is a predicate.
  U16 predicateOperands = 0;
  /// One bit for each result row that is the source of some op.
  U16 usedResults = 0;
};

/// Shared addresses start here, so that a null one faults.
constexpr U32 kSharedBase = 1024;

struct Kernel {
  struct Parameter {
    U64 offset;
    U64 bytes;
  };

  std::string name;
  /// No other kernel of the process has it, as one may later have its address.
  U64 serialNumber = 0;
  std::vector<Op> ops;
  std::vector<OpInfo> info;
  /// Empty except in timed mode.
  std::vector<Cost> costs;
  /// Distances from an indirect branch to its targets.
  std::vector<std::vector<S64>> branchTables;
  /// Operand -1 is the last.
  std::vector<Row> constants;
  int rowCount = 0;
  int predicateCount = 0;
  /// See watchProductRegisters().
  std::vector<RegisterUse> registerUses;
  U32 watchedRegisters = 0;

  std::vector<Parameter> parameters;
  U64 parameterBytes = 0;
  /// With the padding that aligns dynamic shared memory.
  U64 staticSharedBytes = 0;
  U64 localBytes = 0;
  ptx::LaunchBounds bounds;
  int arch = 0;
  std::map<int, std::string> files;

  /// From one thread's local memory to the next's. It keeps the host's accesses aligned.
  U64 localStride() const { return roundUp(localBytes, sizeof(U64)); }
  const OpInfo &infoOf(const Op *op) const { return info[op - ops.data()]; }
  /// The instruction, its PTX line and its source line, for a message.
  std::string describe(const Op *op) const;
};

} // namespace mpk::vgpu

#endif
