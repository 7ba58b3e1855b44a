#include "runtime/tasks/FormulaOperator.h"

#include "runtime/formula/Semantics.h"
#include "runtime/formula/TensorGraph.h"
#include "runtime/formula/Terms.h"
#include "runtime/formula/Text.h"

#include <algorithm>

namespace mpk {

using namespace formula;

FormulaOperator::FormulaOperator(Subject subject, const FormulaArguments &arguments)
    : CheckedOperator(subject), arguments(arguments) {
  const Operand &output = arguments.output;
  if (!program.isNetwork) {
    expectShape(output, {allRows().end, output->columns()});
    expectType(output, ElementType::F32);
  }
  while (inputCount < arguments.inputs.size() && arguments.inputs[inputCount])
    ++inputCount;
  for (const Operand &input : std::span(arguments.inputs).subspan(inputCount))
    refuse(input);
  for (const auto &[role, buffer] : op.operands) {
    checkShape(program.buffers[buffer].shape);
    if (!program.isNetwork && program.buffers[buffer].kind == BufferKind::Output)
      throw BadInput("'{}' cannot be an output of a decoder", role);
    if (program.buffers[buffer].isEmpty())
      throw BadInput("'{}' has no elements", role);
  }
}

void FormulaOperator::parse(const Shape &shape) {
  const std::vector<Operand> &inputs = arguments.inputs;
  axes = pool.axes(shape);
  body = parseFormula(pool, arguments.text, shape, inputCount, [&](size_t n, Exprs indices) {
    return pool.load(int64_t(n), inputs[n]->type, {inputs[n]->rows(), inputs[n]->columns()},
                     std::move(indices));
  });
  expectType(arguments.output, body->type);
  listing.emplace(body, Exprs());
}

std::vector<Access> FormulaOperator::accessesOf(std::span<const Range> ranges,
                                                const Tile &written) const {
  std::vector<Interval> values;
  values.reserve(listing->lines.size());
  std::vector<std::optional<Tile>> boxes(inputCount);
  for (const auto &[node, operands, loop] : listing->lines) {
    std::array<Interval, 3> given;
    for (size_t i = 0; i < operands.size(); ++i)
      given[i] = values[operands[i]];
    bool isAxis = node.is(Op::Index) && node->number < kMaxRank;
    values.push_back(isAxis ? Interval{ranges[node->number].begin, ranges[node->number].end - 1}
                            : rangeOf(*node.operator->(), std::span(given).first(operands.size())));
    if (!node.is(Op::Load))
      continue;
    std::optional<Tile> &box = boxes[node->number];
    Tile read = {{{given[0].low, given[0].high + 1}, {given[1].low, given[1].high + 1}}};
    for (int axis = 0; box && axis < 2; ++axis)
      read[axis] = {std::min(read[axis].begin, (*box)[axis].begin),
                    std::max(read[axis].end, (*box)[axis].end)};
    box = read;
  }
  AccessList list;
  for (size_t n = 0; n < inputCount; ++n)
    if (boxes[n])
      list.read(arguments.inputs[n], (*boxes[n])[0], (*boxes[n])[1]);
  list.write(arguments.output, written[0], written[1]);
  return list;
}

/// A table that data indexes is declared whole, and gives no more elements than the tile has.
int64_t FormulaOperator::streamedBytes(const Tile &tile, int64_t /*position*/) const {
  std::set<uint32_t> tables;
  for (const Listing::Line &line : listing->lines)
    if (line.node.is(Op::Load) && (line.node[0]->loads || line.node[1]->loads))
      tables.insert(arguments.inputs[line.node->number].index);
  std::vector<Access> all = accesses(tile);
  auto sizeOf = [](const Access &access) { return access.rows.size() * access.columns.size(); };
  int64_t results = program.isNetwork ? sizeOf(all.back()) : all.back().columns.size();
  int64_t total = 0;
  for (const Access &access : all)
    if (const Buffer &buffer = program.buffers[access.buffer]; buffer.kind == BufferKind::Weight)
      total +=
          bytesOf(buffer.type) *
          (tables.contains(access.buffer) ? std::min(sizeOf(access), results) : sizeOf(access));
  return total;
}

Expr FormulaOperator::addressed(Expr part) const {
  return replaceLoads(part, [&](Expr load) {
    const Operand &input = arguments.inputs[load->number];
    Exprs place = load->operands;
    if (input->dimensions)
      place = {pool.integer(0), load[0] * input->columns() + load[1]};
    return pool.intern(
        {.op = Op::Load, .type = load->type, .operands = place, .number = input.slot});
  });
}

Expr FormulaOperator::sumVariable() const {
  return pool.intern({.op = Op::Index, .type = ElementType::F32, .number = -1});
}

Specialisation FormulaOperator::startSpecialisation(const char *header, const char *task) const {
  const Operand &output = arguments.output;
  int64_t operands = arguments.inputs.front().slot + inputCount;
  int64_t ports = 0;
  for (unsigned slot = 0; slot < operands; ++slot)
    ports |= int64_t(program.buffers[*slots()[slot]].isPort()) << slot;
  return {header,
          task,
          {{"kOperands", operands},
           {"kPorts", ports},
           {"kOutputPitch", output->rows() == 1 ? 0 : output->pitch()}}};
}

} // namespace mpk
