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

  /// Weights bind by name, so theirs must be added first.
  uint32_t addBuffer(mlir::Location location, Buffer buffer) {
    buffer.name = claim(bufferNames, buffer.name);
    located.program.buffers.push_back(std::move(buffer));
    located.bufferOrigins.push_back({location});
    return located.program.buffers.size() - 1;
  }

  uint32_t addBuffer(mlir::Location location, std::string name, BufferKind kind, ElementType type,
                     std::vector<int64_t> shape) {
    return addBuffer(location, {std::move(name), kind, type, std::move(shape), std::nullopt, {}});
  }

  Buffer &buffer(uint32_t index) { return located.program.buffers[index]; }

  std::string claimOperatorName(const std::string &wanted) { return claim(operatorNames, wanted); }

  /// With one task for each pair of ranges.
  void addOperator(mlir::Location location, Operator op, const std::vector<Range> &first,
                   const std::vector<Range> &second = {{0, 1}}) {
    uint32_t source = located.program.operators.size();
    located.program.operators.push_back(std::move(op));
    located.operatorOrigins.push_back({location});
    for (Range outer : first)
      for (Range inner : second) {
        located.program.tasks.push_back({source, {outer, inner}, std::nullopt, {}, {}});
        located.taskOrigins.push_back({location});
      }
  }

  const LocatedProgram &result() const { return located; }

private:
  /// Each name, with the copies of it that have been tried.
  using Names = llvm::StringMap<int>;

  static std::string claim(Names &taken, const std::string &wanted) {
    std::string name = wanted;
    while (!taken.try_emplace(name).second)
      name = fmt::format("{}.{}", wanted, ++taken[wanted]);
    return name;
  }

  LocatedProgram located;
  Names bufferNames;
  Names operatorNames;
};

} // namespace mpk

#endif
