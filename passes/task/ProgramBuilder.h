#ifndef MPK_PASSES_TASK_PROGRAMBUILDER_H
#define MPK_PASSES_TASK_PROGRAMBUILDER_H

#include "passes/task/ProgramIr.h"

#include <llvm/ADT/StringSet.h>

namespace mpk {

/// Grows a program, keeping its names distinct and its locations in step.
class ProgramBuilder {
public:
  explicit ProgramBuilder(const CompileOptions &options) { located.program.options = options; }

  /// Weights bind by name, so theirs must be added first.
  uint32_t addBuffer(mlir::Location location, Buffer buffer) {
    buffer.name = claim(bufferNames, buffer.name);
    located.program.buffers.push_back(std::move(buffer));
    located.bufferLocations.push_back(location);
    return located.program.buffers.size() - 1;
  }

  uint32_t addBuffer(mlir::Location location, std::string name, BufferKind kind, ElementType type,
                     std::vector<int64_t> shape) {
    return addBuffer(location, {std::move(name), kind, type, std::move(shape), std::nullopt, {}});
  }

  std::string claimOperatorName(const std::string &wanted) { return claim(operatorNames, wanted); }

  /// With one task for each pair of ranges.
  void addOperator(mlir::Location location, Operator op, const std::vector<Range> &first,
                   const std::vector<Range> &second = {{0, 1}}) {
    uint32_t source = located.program.operators.size();
    located.program.operators.push_back(std::move(op));
    located.operatorLocations.push_back(location);
    for (Range outer : first)
      for (Range inner : second) {
        located.program.tasks.push_back({source, {outer, inner}, std::nullopt, {}, {}});
        located.taskLocations.push_back(location);
      }
  }

  const LocatedProgram &result() const { return located; }

private:
  static std::string claim(llvm::StringSet<> &taken, const std::string &wanted) {
    std::string name = wanted;
    for (int copy = 1; !taken.insert(name).second; ++copy)
      name = fmt::format("{}.{}", wanted, copy);
    return name;
  }

  LocatedProgram located;
  llvm::StringSet<> bufferNames;
  llvm::StringSet<> operatorNames;
};

} // namespace mpk

#endif
