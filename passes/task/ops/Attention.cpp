#include "runtime/tasks/Attention.h"
#include "ir/graph/ElementTypes.h"
#include "passes/task/Choices.h"
#include "passes/task/Rotary.h"
#include "passes/task/ops/Ops.h"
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

void lowerAttention(ModelLowering &lowering, graph::AttentionOp attention) {
  int64_t headSize = attention.getHeadSize();
  int64_t heads = graph::widthOf(attention.getKey()) / headSize;
  int64_t window = lowering.windowOf(attention);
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
  Operator op = lowering.start(fmt::format("attention.{}", lowering.attentionCount++), "attention",
                               {{"query", attention.getQuery()},
                                {"key", attention.getKey()},
                                {"value", attention.getValue()},
                                {"query_norm", attention.getQueryNorm()},
                                {"key_norm", attention.getKeyNorm()}});
  op.parameters = choice.parameters;
  op.parameters["splits"] = layout.splits;
  addReal(op, "scale", attention.getScaleAttr());
  addReal(op, "epsilon", attention.getEpsilonAttr());
  addFlag(op, "unit_offset", attention.getUnitOffset());
  addReal(op, "cap", attention.getSoftCapAttr());
  if (window < lowering.options.maxContext)
    op.parameters["window"] = window;
  if (attention.getRotary())
    op.operands.emplace_back("rotary", rotaryTable(lowering, *attention.getRotary(), headSize));
  op.operands.emplace_back("key_cache", lowering.bufferOf(attention.getKeyCache()));
  op.operands.emplace_back("value_cache", lowering.bufferOf(attention.getValueCache()));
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
}

} // namespace mpk
