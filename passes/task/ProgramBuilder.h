#ifndef MPK_PASSES_TASK_PROGRAMBUILDER_H
#define MPK_PASSES_TASK_PROGRAMBUILDER_H

#include "passes/task/ProgramIr.h"

#include <llvm/ADT/StringMap.h>

namespace mpk {

/// `parts` consecutive ranges of nearly equal size that cover 0 to `extent`; fewer if it is short.
inline std::vector<Range> splitEvenly(int64_t extent, int64_t parts) {
  parts = std::clamp<int64_t>(parts, 1, extent);
  std::vector<Range> ranges;
  ranges.reserve(parts);
  for (int64_t part = 0; part < parts; ++part)
    ranges.push_back({extent * part / parts, extent * (part + 1) / parts});
  return ranges;
}

/// Grows a program, keeping its names distinct and its locations in step.
class ProgramBuilder {
public:
  explicit ProgramBuilder(const CompileOptions &options, bool isNetwork = false) {
    located.program.options = options;
    located.program.isNetwork = isNetwork;
  }

  /// The operators that follow are this plan's.
  void startPlan(mlir::Location location, int64_t rows, bool isPrompt = false) {
    located.program.plans.push_back({.rows = rows, .isPrompt = isPrompt});
    located.planOrigins.push_back({{location}});
    operatorNames.clear();
  }
  const Plan &plan() const { return located.program.plans.back(); }

  /// Weights bind by name, so theirs must be added first.
  uint32_t addBuffer(mlir::Location location, Buffer buffer) {
    buffer.name = takeName(bufferNames, buffer.name);
    located.program.buffers.push_back(std::move(buffer));
    located.bufferOrigins.push_back({location});
    return located.program.buffers.size() - 1;
  }

  /// One that belongs to an operator. That operator has the same in each plan, if the shapes agree,
  /// but the prompt plan has scratch and inboxes of its own.
  uint32_t addOperand(mlir::Location location, const std::string &name, BufferKind kind,
                      ElementType type, const std::vector<int64_t> &shape) {
    bool isOwn = plan().isPrompt && (kind == BufferKind::Scratch || kind == BufferKind::Inbox);
    return addCommonOperand(location, isOwn ? "prompt:" + name : name, kind, type, shape);
  }
  /// One that the prompt plan shares too.
  uint32_t addCommonOperand(mlir::Location location, const std::string &name, BufferKind kind,
                            ElementType type, const std::vector<int64_t> &shape) {
    auto [entry, isNew] = operands.try_emplace({name, shape});
    if (isNew)
      entry->second = addBuffer(location, {name, kind, type, shape, std::nullopt, {}});
    return entry->second;
  }

  Buffer &buffer(uint32_t index) { return located.program.buffers[index]; }

  std::string takeOperatorName(const std::string &wanted) {
    return takeName(operatorNames, wanted);
  }

  /// With one task for each pair of ranges.
  void addOperator(mlir::Location location, Operator op, const std::vector<Range> &first,
                   const std::vector<Range> &second = {{0, 1}}) {
    Plan &current = located.program.plans.back();
    PlanOrigins &origins = located.planOrigins.back();
    uint32_t source = current.operators.size();
    current.operators.push_back(std::move(op));
    origins.operators.push_back({location});
    for (Range outer : first)
      for (Range inner : second) {
        current.tasks.push_back({source, {outer, inner}, std::nullopt, {}, {}});
        origins.tasks.push_back({location});
      }
  }

  const LocatedProgram &result() const { return located; }

private:
  /// Each name, with the copies of it that have been tried.
  using Names = llvm::StringMap<int>;

  static std::string takeName(Names &taken, const std::string &wanted) {
    std::string name = wanted;
    while (!taken.try_emplace(name).second)
      name = fmt::format("{}.{}", wanted, ++taken[wanted]);
    return name;
  }

  LocatedProgram located;
  Names bufferNames;
  Names operatorNames;
  std::map<std::pair<std::string, Shape>, uint32_t> operands;
};

} // namespace mpk

#endif
