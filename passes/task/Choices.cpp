#include "passes/task/Choices.h"

#include "ir/graph/Records.h"

#include <mlir/IR/Builders.h>

namespace mpk {
namespace {

/// These decide how an operator's work is cut up. Its other parameters decide what it computes.
constexpr std::string_view kKeys[] = {
    "chunk", "pipelined",  "queries",   "ring_in_flight",   "ring_segment", "ring_slots",
    "run",   "slices",     "steps",     "steps_ahead",      "tasks",        "tile",
    "tiles", "wide_chunk", "wide_rows", "wide_steps_ahead", "wide_tiles"};

} // namespace

void setChoice(mlir::Operation *op, llvm::StringRef name, const LinearChoice &choice) {
  if (op->hasAttr(name))
    return;
  mlir::Builder builder(op);
  mlir::NamedAttrList fields;
  fields.append("tasks", builder.getI64IntegerAttr(choice.tasks));
  for (const auto &[key, value] : choice.parameters)
    if (llvm::is_contained(kKeys, key))
      fields.append(key, builder.getI64IntegerAttr(std::get<int64_t>(value)));
  op->setAttr(name, builder.getDictionaryAttr(fields));
}

LinearChoice choiceOf(mlir::Operation *op, llvm::StringRef name, int64_t rows) {
  constexpr int64_t kMostTasks = 1 << 20;
  auto fields = op->getAttrOfType<mlir::DictionaryAttr>(nameInPlan(name, rows));
  if (!fields)
    fields = op->getAttrOfType<mlir::DictionaryAttr>(name);
  if (!fields)
    throw BadInput("a {} has no {}; mpk-choose-tiles gives it one",
                   op->getName().getStringRef().str(), name.str());
  JsonValue json = jsonOf(fields, name);
  json.refuseOtherKeys({std::begin(kKeys), std::end(kKeys)});
  LinearChoice choice{json.at("tasks").integer(1, kMostTasks), {}};
  for (const auto &[key, value] : json.members())
    if (key != "tasks")
      choice.parameters[key] = value.integer();
  return choice;
}

std::string nameInPlan(llvm::StringRef name, int64_t rows) {
  return fmt::format("{}.{}", name.str(), rows);
}

std::vector<int64_t> plansOf(mlir::Operation *graph, const CompileOptions &options) {
  // Beside the main plan and the prompt plan.
  constexpr int64_t kMostOthers = device::kMaxPlans - 2;
  std::vector<int64_t> plans = {options.maxRows};
  if (!graph->hasAttr(kPlans))
    return plans;
  auto others = graph->getAttrOfType<mlir::DenseI64ArrayAttr>(kPlans);
  if (!others || others.size() > kMostOthers)
    throw BadInput("expected {} to be an array<i64> of up to {} plans' rows", kPlans.str(),
                   kMostOthers);
  for (int64_t rows : others.asArrayRef()) {
    if (rows < 1 || rows >= plans.back())
      throw BadInput("{} has a plan of {} rows; expected 1 to {}, fewer than the plan before it",
                     kPlans.str(), rows, plans.back() - 1);
    plans.push_back(rows);
  }
  return plans;
}

} // namespace mpk
