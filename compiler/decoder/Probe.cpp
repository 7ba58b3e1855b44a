#include "compiler/decoder/Probe.h"

#include "compiler/onnx/Inputs.h"

#include <algorithm>

namespace mpk::decoder {

using namespace formula;

namespace {

/// Of pointwise operators and views in a row, as along a residual stream.
constexpr int kLongestChain = 2000;

Shape shapeOfPast(const onnx::Port &port, int64_t past) {
  Shape shape;
  for (const onnx::Dimension &dimension : *port.shape) {
    const auto *fixed = std::get_if<int64_t>(&dimension);
    if (shape.size() % 2 == 1 && !fixed)
      throw BadInput("the heads of '{}' have no fixed number and size", port.name);
    shape.push_back(shape.size() == 2 ? past : shape.empty() ? 1 : *fixed);
  }
  return shape;
}

} // namespace

Probe::Probe(const onnx::Source &source, const Roles &roles, int64_t past, int64_t rows)
    : past(past), rows(rows), row(pool().freshIndex(rows)) {
  builder.ignoresRounding = true;
  builder.tensors.allowHugeShapes();
  std::map<std::string, onnx::Value> inputs;
  for (const onnx::Port &port : onnx::requiredInputs(source)) {
    builder.name = port.name;
    ElementType type = *port.type;
    if (port.name == roles.mask)
      inputs[port.name] =
          builder.compute(type, {1, past + rows}, [&](const Exprs &) { return pool().integer(1); });
    else if (port.name == roles.positions)
      inputs[port.name] =
          builder.compute(type, {1, rows}, [&](const Exprs &i) { return i[1] + past; });
    else
      inputs[port.name] = builder.input(
          port.name, type, port.name == roles.tokens ? Shape{1, rows} : shapeOfPast(port, past));
  }
  tokens = inputs.at(roles.tokens).tensor;
  std::vector<onnx::Value> outputs = onnx::importGraph(builder, source, inputs);

  std::ranges::copy_if(outputs, std::back_inserter(presents),
                       [](const onnx::Value &output) { return output.rank() == 4; });
  const onnx::Value *widest = nullptr;
  for (const onnx::Value &output : outputs)
    if (isReal(output.type) && output.rank() == 3 && output.shape[0] == 1 &&
        output.shape[1] == rows && (!widest || output.shape[2] > widest->shape[2]))
      widest = &output;
  if (!widest || widest->shape[2] == 0)
    throw BadInput("no output has a row of logits for each token");
  vocabulary = widest->shape[2];
  logits = flat((*widest)({pool().integer(0), row, column(vocabulary)}));
}

Expr Probe::flat(Expr value) {
  if (++depth > kLongestChain)
    throw BadInput("it has a chain of over {} pointwise operators", kLongestChain);
  Expr result = replaceLoads(
      value,
      [&](Expr load) {
        const Tensor &tensor = tensorOf(load);
        if (!tensor.formula || tensor.reduces())
          return load;
        Expr inlined = flat(substituteAxes(tensor.formula, load->operands));
        origins.try_emplace(inlined, load->number);
        return inlined;
      },
      flattened);
  --depth;
  return result;
}

const Tensor *Probe::reductionOf(Expr value, Op combiner) const {
  const Tensor *tensor = value.is(Op::Load) ? &tensorOf(value) : nullptr;
  return tensor && tensor->reduces() && tensor->formula->combiner == combiner ? tensor : nullptr;
}

Expr Probe::termOf(Expr load, Expr index) const {
  Expr reduction = tensorOf(load).formula;
  return substitute(substituteAxes(reduction[1], load->operands), {{reduction[0], index}});
}

bool Probe::isData(Expr value) {
  for (uint32_t next = isDataTensor.size(); next < builder.tensors.size(); ++next) {
    const Tensor &tensor = builder.tensors[next];
    isDataTensor.push_back(tensor.formula ? std::ranges::any_of(tensorsOf(tensor.formula),
                                                                [&](uint32_t operand) {
                                                                  return isDataTensor[operand];
                                                                })
                                          : tensor.source == Tensor::Source::Input);
  }
  if (!value->loads)
    return false;
  if (auto known = isDataNode.find(value); known != isDataNode.end())
    return known->second;
  bool found = (value.is(Op::Load) && isDataTensor[value->number]) ||
               std::ranges::any_of(value->operands, [&](Expr operand) { return isData(operand); });
  return isDataNode[value] = found;
}

Exprs Probe::dataLoadsOf(Expr value) {
  Exprs loads = nodesOf(value, Op::Load);
  std::erase_if(loads, [&](Expr load) { return !isData(load) || isTokens(load); });
  return loads;
}

Expr Probe::indexFor(std::string_view purpose, int64_t extent) {
  auto [entry, isNew] = indices.try_emplace({purpose, extent});
  if (isNew)
    entry->second = pool().freshIndex(extent);
  return entry->second;
}

std::function<double(std::initializer_list<int64_t>)> Probe::functionOf(Expr value, Exprs over) {
  return [evaluation = builder.evaluationOf(cast(ElementType::F64, value), std::move(over))](
             std::initializer_list<int64_t> place) mutable { return evaluation.at(place).real(); };
}

void Probe::limitByTables(Expr value, Expr index) {
  for (Expr load : nodesOf(value, Op::Load))
    for (size_t axis = 0; axis < load->operands.size() && !isData(load) && !tensorOf(load).formula;
         ++axis)
      if (load[axis].dependsOn(index))
        positionLimit = std::min(positionLimit, past + rows + tensorOf(load).shape[axis] - 1 -
                                                    load[axis]->range.high);
}

std::string Probe::nameOf(Expr value) const {
  auto origin = origins.find(value);
  if (origin == origins.end() && !value.is(Op::Load))
    return "formula";
  const std::string &name =
      builder.tensors[origin != origins.end() ? origin->second : value->number].name;
  return name.substr(0, name.rfind('~'));
}

} // namespace mpk::decoder
