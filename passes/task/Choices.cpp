#include "passes/task/Choices.h"

#include "ir/graph/Records.h"

#include <mlir/IR/Builders.h>

namespace mpk {
namespace {

/// These decide how an operator's work is cut up. Its other parameters decide what it computes.
constexpr std::string_view kKeys[] = {
    "chunk", "queries", "ring_in_flight", "ring_segment", "ring_slots",
    "run",   "slices",  "steps",          "steps_ahead",  "tasks",
    "tile",  "tiles",   "wide_chunk",     "wide_rows",    "wide_steps_ahead"};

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

LinearChoice choiceOf(mlir::Operation *op, llvm::StringRef name) {
  constexpr int64_t kMostTasks = 1 << 20;
  auto fields = op->getAttrOfType<mlir::DictionaryAttr>(name);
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

} // namespace mpk
