// A graph is lifted with the length of its past and its number of rows as symbols, so the decoder
// is what it computes in every call. If it branches on having no past or one row, each branch is
// lifted, and all must give the same decoder.

#include "compiler/decoder/Recognition.h"

#include "compiler/decoder/Lifting.h"
#include "compiler/onnx/Inputs.h"
#include "passes/graph/Fusion.h"

#include <algorithm>

namespace mpk::decoder {
namespace {

using Module = mlir::OwningOpRef<mlir::ModuleOp>;

graph::ModelOp modelOf(mlir::ModuleOp module) { return *module.getOps<graph::ModelOp>().begin(); }

template <typename Op>
bool has(mlir::ModuleOp module) {
  return !modelOf(module).getOps<Op>().empty();
}

std::string structureOf(mlir::ModuleOp module) {
  mlir::OwningOpRef<graph::ModelOp> copy = modelOf(module).clone();
  for (mlir::Operation &op : copy->getOps())
    op.removeAttr(graph::kNameAttribute);
  copy->setContextLength(1);
  std::string text;
  llvm::raw_string_ostream stream(text);
  copy->print(stream, mlir::OpPrintingFlags().assumeVerified());
  return text;
}

/// The graph is a decoder but for one input, which says more than why other roles do not fit.
struct ForeignInput : BadInput {
  using BadInput::BadInput;
};

class Recogniser {
public:
  Recogniser(mlir::MLIRContext &mlirContext, const onnx::Source &source, int64_t context,
             bool isContextChosen)
      : mlirContext(mlirContext), source(source), context(context),
        isContextChosen(isContextChosen) {}

  Module recogniseAs(const Roles &roles) {
    Module module = liftAllCalls(roles, context);
    if (!roles.mask.empty() && !roles.isMaskByName())
      checkMask(roles, *module);
    if (!roles.positions.empty() && !roles.arePositionsByName())
      checkPositions(roles, *module);
    return module;
  }

private:
  Module liftAllCalls(const Roles &roles, int64_t positions) {
    using enum onnx::Calls::Count;
    Module module;
    std::vector<Speeds> speeds;
    std::vector<std::string> pasts, presents;
    // With one position, no call would show how the past is used.
    int64_t limit = std::max<int64_t>(positions, 2);
    for (std::vector<onnx::Calls> left = {{roles.pasts.empty() ? Least : Any, Any}};
         !left.empty();) {
      onnx::Calls calls = left.back();
      left.pop_back();
      try {
        Probe probe(source, roles, calls, limit);
        // No call is this short.
        if (!probe.lengths.allow({}, limit))
          continue;
        Caches caches(probe);
        RotaryMatcher rotary(probe, speeds, !isContextChosen);
        Module lifted = liftDecoder(mlirContext, probe, caches, rotary);
        graph::unfuse(modelOf(*lifted));
        limit = probe.lengths.limit;
        // A window may show only after a rotary has been compared beyond it.
        if (limit > 1 && rotary.mayHaveJudgedTooMuch())
          return liftAllCalls(roles, limit);
        if (!module) {
          module = std::move(lifted);
          pasts = caches.pasts;
          presents = caches.presents;
        } else if (structureOf(*lifted) != structureOf(*module) || caches.presents != presents ||
                   (calls.past != Least && caches.pasts != pasts)) {
          throw BadInput("it has a branch of its own for {}, which computes something else",
                         calls.rows == Least ? "one new token" : "a call without a past");
        }
      } catch (const onnx::SplitCalls &split) {
        left.insert(left.end(), {split.least, split.more});
      }
    }
    modelOf(*module).setContextLength(std::min(limit, positions));
    return module;
  }

  /// Null if it is no decoder when this input is all zeros.
  Module liftWithZeros(Roles roles, const std::string &input) {
    roles.zeroed = input;
    try {
      return liftAllCalls(roles, context);
    } catch (const BadInput &) {
      return {};
    }
  }

  [[noreturn]] static void refuseInput(const std::string &name) {
    throw ForeignInput(
        "its input '{}' changes the result, and is not shown to be a mask or positions; "
        "if it is one of those, name it attention_mask or position_ids",
        name);
  }

  /// A mask of zeros hides everything. Token types of zeros only give another decoder.
  void checkMask(const Roles &roles, mlir::ModuleOp module) {
    if (Module other = liftWithZeros(roles, roles.mask);
        other ? structureOf(*other) != structureOf(module) : namesAnotherRole(roles.mask))
      refuseInput(roles.mask);
  }

  /// Learned positions index a table just as token types do. So where the input does not drive a
  /// rotary, it must be the only source of positions, and its name must allow that.
  void checkPositions(const Roles &roles, mlir::ModuleOp module) {
    Module other = liftWithZeros(roles, roles.positions);
    if (other && structureOf(*other) == structureOf(module))
      return;
    if (namesAnotherRole(roles.positions))
      refuseInput(roles.positions);
    if (other && has<graph::RotaryOp>(module) && !has<graph::RotaryOp>(*other))
      return;
    if (!roles.mayBePositionsByName() ||
        (other && (has<graph::RotaryOp>(*other) || has<graph::PositionsOp>(*other))))
      refuseInput(roles.positions);
  }

  mlir::MLIRContext &mlirContext;
  const onnx::Source &source;
  int64_t context;
  bool isContextChosen;
};

} // namespace

bool takesPast(const onnx::Source &source) {
  std::vector<onnx::Port> inputs = onnx::requiredInputs(source);
  return std::ranges::count_if(inputs, isPast) >= 2 &&
         std::ranges::any_of(inputs, [](const onnx::Port &port) { return !isReal(*port.type); });
}

Module recognise(mlir::MLIRContext &mlirContext, const onnx::Source &source, int64_t context,
                 bool isContextChosen) {
  Recogniser recogniser(mlirContext, source, context, isContextChosen);
  std::string first, foreign;
  for (const Roles &roles : candidateRoles(source))
    try {
      return recogniser.recogniseAs(roles);
    } catch (const ForeignInput &error) {
      foreign = foreign.empty() ? error.what() : foreign;
    } catch (const BadInput &error) {
      first = first.empty() ? error.what() : first;
    }
  throw BadInput("{}", foreign.empty() ? first : foreign);
}

} // namespace mpk::decoder
