// A graph is lifted for a few tokens after a past, which shows how it uses its cache, and for a
// whole context, which shows its window and its angles. Both must give the same decoder.

#include "compiler/decoder/Recognition.h"

#include "compiler/decoder/Lifting.h"
#include "compiler/onnx/Inputs.h"
#include "passes/graph/Fusion.h"

#include <algorithm>

namespace mpk::decoder {
namespace {

/// Neither is 1, which exporters squeeze and which any axis could be.
constexpr int64_t kShortPast = 2;
constexpr int64_t kShortRows = 3;

bool isPast(const onnx::Port &port) {
  return port.shape && port.shape->size() == 4 && isReal(*port.type) &&
         (*port.shape)[2].index() == 1;
}

/// Every way to assign the inputs, the one that their names suggest first.
std::vector<Roles> candidateRoles(const onnx::Source &source) {
  Roles roles;
  std::vector<std::string> lists;
  for (const onnx::Port &port : onnx::requiredInputs(source))
    if (isPast(port))
      roles.pasts.push_back(port.name);
    else if (port.shape && port.shape->size() == 2 && (*port.shape)[1].index() == 1 &&
             lists.size() < 3)
      lists.push_back(port.name);
    else
      throw BadInput(
          "its input '{}' is none of token ids, a mask, positions and a past of any length",
          port.name);
  if (lists.empty())
    throw BadInput("it has no input for token ids");

  lists.resize(3);
  std::ranges::sort(lists);
  std::vector<Roles> all;
  do {
    if (!lists[0].empty())
      all.push_back({lists[0], lists[1], lists[2], roles.pasts});
  } while (std::ranges::next_permutation(lists).found);
  auto doubts = [](const Roles &each) {
    auto has = [](const std::string &name, const char *word) {
      return name.find(word) != std::string::npos;
    };
    return std::tuple(!has(each.mask, "mask") + !has(each.positions, "pos"), each.mask.empty(),
                      each.tokens, each.mask);
  };
  std::ranges::sort(all, {}, doubts);
  return all;
}

graph::ModelOp modelOf(mlir::ModuleOp module) { return *module.getOps<graph::ModelOp>().begin(); }

std::string structureOf(mlir::ModuleOp module) {
  mlir::OwningOpRef<graph::ModelOp> copy = modelOf(module).clone();
  for (mlir::Operation &op : copy->getOps())
    op.removeAttr(graph::kNameAttribute);
  graph::unfuse(*copy);
  std::string text;
  llvm::raw_string_ostream stream(text);
  copy->print(stream, mlir::OpPrintingFlags().assumeVerified());
  return text;
}

mlir::OwningOpRef<mlir::ModuleOp> recogniseAs(mlir::MLIRContext &mlirContext,
                                              const onnx::Source &source, const Roles &roles,
                                              int64_t context) {
  int64_t past = roles.pasts.empty() ? 0 : kShortPast;
  Probe brief(source, roles, past, kShortRows);
  RotaryMatcher rough(brief, nullptr);
  liftDecoder(mlirContext, brief, rough);

  Probe whole(source, roles, 0, std::max(std::min(context, brief.positionLimit), kShortRows));
  RotaryMatcher exact(whole, nullptr);
  mlir::OwningOpRef<mlir::ModuleOp> module = liftDecoder(mlirContext, whole, exact);

  RotaryMatcher given(brief, &exact.known);
  if (structureOf(*liftDecoder(mlirContext, brief, given)) != structureOf(*module))
    throw BadInput(
        "it computes one thing after a past of {} and another for {} tokens at once; if it "
        "changes with the length, a smaller --max-context may do",
        past, whole.rows);
  graph::ModelOp model = modelOf(*module);
  model.setContextLength(std::min({context, brief.positionLimit, whole.positionLimit}));
  graph::unfuse(model);
  return module;
}

} // namespace

bool takesPast(const onnx::Source &source) {
  std::vector<onnx::Port> inputs = onnx::requiredInputs(source);
  return std::ranges::count_if(inputs, isPast) >= 2 &&
         std::ranges::any_of(inputs, [](const onnx::Port &port) { return !isReal(*port.type); });
}

mlir::OwningOpRef<mlir::ModuleOp> recognise(mlir::MLIRContext &mlirContext,
                                            const onnx::Source &source, int64_t context) {
  std::string first;
  for (const Roles &roles : candidateRoles(source))
    try {
      return recogniseAs(mlirContext, source, roles, context);
    } catch (const BadInput &error) {
      first = first.empty() ? error.what() : first;
    }
  throw BadInput("{}", first);
}

} // namespace mpk::decoder
