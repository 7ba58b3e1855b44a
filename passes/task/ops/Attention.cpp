#include "runtime/tasks/Attention.h"
#include "ir/graph/ElementTypes.h"
#include "passes/task/Choices.h"
#include "passes/task/PromptTuning.h"
#include "passes/task/Rotary.h"
#include "passes/task/ops/Ops.h"
#include "runtime/device/tasks/PromptAttentionLayout.h"
#include "support/Arithmetic.h"

namespace mpk {
namespace {

uint32_t rotaryTable(ModelLowering &lowering, graph::FrequenciesAttr frequencies,
                     int64_t headSize) {
  auto [table, isNew] = lowering.rotaryTables.try_emplace({frequencies, headSize});
  if (isNew)
    table->second = lowering.builder.addBuffer(
        lowering.location, rotaryTableOf(frequencies, headSize, lowering.options.maxContext));
  return table->second;
}

void lowerState(ModelLowering &lowering, graph::StateOp state) {
  mlir::RankedTensorType position = state.getType().getPosition();
  uint32_t buffer = lowering.builder.addOperand(
      lowering.location, state.getName().str(), BufferKind::Cache,
      *graph::elementTypeOf(position.getElementType()), position.getShape());
  lowering.builder.buffer(buffer).cacheGroup = state.getGroupAttr().getInt();
  lowering.buffers[state] = buffer;
}

/// A small batch of decode has only the first rows, so those are cut finer than the rest. The same
/// tiles then suit every plan.
std::vector<Range> splitMergedRows(const ModelLowering &lowering, int64_t mostParts) {
  int64_t first = std::min<int64_t>(lowering.options.maxRows, device::kRowTile);
  std::vector<Range> parts = splitEvenly(first, std::min(divideUp(first, 2), mostParts / 2));
  if (int64_t rest = lowering.options.maxRows - first; rest > 0)
    for (Range part : splitEvenly(rest, std::min(divideUp(rest, 16), mostParts / 2)))
      parts.push_back({first + part.begin, first + part.end});
  return parts;
}

/// An operator that takes the op's queries, keys and values through their norms and rotary.
Operator startWithHeads(ModelLowering &lowering, graph::AttentionOp attention,
                        const std::string &name, const char *kind) {
  Operator op = lowering.start(name, kind,
                               {{"query", attention.getQuery()},
                                {"key", attention.getKey()},
                                {"value", attention.getValue()},
                                {"query_norm", attention.getQueryNorm()},
                                {"key_norm", attention.getKeyNorm()}});
  addReal(op, "epsilon", attention.getEpsilonAttr());
  addFlag(op, "unit_offset", attention.getUnitOffset());
  if (attention.getRotary())
    op.operands.emplace_back("rotary", rotaryTable(lowering, *attention.getRotary(),
                                                   attention.getHeadSizeAttr().getInt()));
  op.operands.emplace_back("key_cache", lowering.bufferOf(attention.getKeyCache()));
  op.operands.emplace_back("value_cache", lowering.bufferOf(attention.getValueCache()));
  return op;
}

void addScoring(const ModelLowering &lowering, Operator &op, graph::AttentionOp attention) {
  addReal(op, "scale", attention.getScaleAttr());
  addReal(op, "cap", attention.getSoftCapAttr());
  if (int64_t window = lowering.windowOf(attention); window < lowering.options.maxContext)
    op.parameters["window"] = window;
}

std::string nextName(ModelLowering &lowering) {
  return fmt::format("attention.{}", lowering.attentionCount++);
}

void lowerPromptAttention(ModelLowering &lowering, graph::AttentionOp attention) {
  int64_t headSize = attention.getHeadSize();
  ElementType cache = cacheTypeOf(attention);
  std::string name = nextName(lowering);
  Operator append = startWithHeads(lowering, attention, name + ".append", "append");
  uint32_t queries = lowering.addOperand(
      append, "output", BufferKind::Scratch, cache,
      {lowering.rows(),
       graph::widthOf(attention) / headSize * device::PromptAttentionLayout::queryPitch(headSize)});
  lowering.addTeam(std::move(append), lowering.teamFor(attention));

  Operator op = lowering.start(
      name, "prompt_attention",
      {{"key_cache", attention.getKeyCache()}, {"value_cache", attention.getValueCache()}});
  op.operands.emplace_back("query", queries);
  op.parameters = tunePromptAttention(cache, headSize, lowering.options);
  addScoring(lowering, op, attention);
  lowering.addResult(op, attention, lowering.narrowestTypeFor(attention));
  lowering.addTeam(std::move(op), lowering.teamFor(attention));
}

void lowerAttention(ModelLowering &lowering, graph::AttentionOp attention) {
  int64_t headSize = attention.getHeadSize();
  int64_t heads = graph::widthOf(attention.getKey()) / headSize;
  LinearChoice choice = choiceOf(attention, kChoice, lowering.rows());
  AttentionLayout layout{};
  layout.cacheBytes = bytesOf(cacheTypeOf(attention));
  layout.headSize = headSize;
  layout.group = graph::widthOf(attention) / headSize / heads;
  layout.splits = choice.tasks / heads;
  if (choice.tasks % heads != 0 || layout.splits > kMaxSplits)
    throw BadInput(
        "an attention must have 1 to {} tasks for each of its {} KV heads, found {} in all",
        kMaxSplits, heads, choice.tasks);
  Operator op = startWithHeads(lowering, attention, nextName(lowering), "attention");
  op.parameters.merge(choice.parameters);
  op.parameters["splits"] = layout.splits;
  addScoring(lowering, op, attention);
  if (layout.splits > 1)
    lowering.addOperand(op, "partials", BufferKind::Scratch, ElementType::F32,
                        {lowering.options.maxRows, heads * layout.splits * layout.partialWidth()});
  lowering.addResult(op, attention, lowering.narrowestTypeFor(attention));

  std::vector<Range> eachHead = splitEvenly(heads, heads);
  lowering.addOperator(op, eachHead, splitEvenly(layout.splits, layout.splits));
  if (layout.splits == 1)
    return;
  Operator merge = lowering.start(op.name + ".merge", "attention_merge", {{"output", attention}});
  merge.operands.emplace(merge.operands.begin(), "partials", *op.operand("partials"));
  lowering.addOperator(std::move(merge), eachHead, splitMergedRows(lowering, layout.splits));
}

} // namespace

void addAttentionLowerings(Lowerings &lowerings) {
  lowerings.add(lowerState);
  lowerings.add(lowerAttention);
  lowerings.addForPrompts(lowerPromptAttention);
}

} // namespace mpk
