#include "compiler/onnx/Operators.h"
#include "support/Arithmetic.h"

#include <algorithm>

namespace mpk::onnx {
namespace {

using namespace formula;
using enum ElementType;

Value multiply(Builder &builder, const Value &a, const Value &b) {
  // A vector has no axis of rows, or of columns.
  size_t rows = a.rank() > 1, columns = b.rank() > 1;
  int64_t depth = a.shape.back();
  if (b.shape[b.rank() - 1 - columns] != depth)
    throw BadInput("cannot multiply {} by {}", describe(a.shape), describe(b.shape));
  Shape batch =
      broadcast(part(a.shape, 0, a.rank() - 1 - rows), part(b.shape, 0, b.rank() - 1 - columns));
  Shape shape = joined(joined(batch, part(a.shape, a.rank() - 1 - rows, a.rank() - 1)),
                       part(b.shape, b.rank() - columns));
  size_t firstColumn = batch.size() + rows;
  return builder.compute(a.type, shape, [&](const Exprs &i) {
    return builder.sum(depth, [&](Expr k) {
      return a(joined(part(i, 0, firstColumn), {k})) *
             b(joined(joined(part(i, 0, batch.size()), {k}), part(i, firstColumn)));
    });
  });
}

void matMul(Call &call) {
  Value a = call.input(0, 1);
  call.input(1, 1);
  call.give(0, multiply(call.builder, a, call.inputLike(1, a)));
}

void gemm(Call &call) {
  Builder &builder = call.builder;
  Value a = call.input(0, 2, 2);
  call.input(1, 2, 2);
  Value b = call.inputLike(1, a);
  Value product = multiply(builder, call.flag("transA") ? transpose(builder, a, {1, 0}) : a,
                           call.flag("transB") ? transpose(builder, b, {1, 0}) : b);
  double alpha = call.real("alpha", 1), beta = call.real("beta", 1);
  if (call.has(2))
    expectBroadcastable("an addend", call.inputLike(2, a), product.shape);
  call.give(a.type, product.shape, [&](const Exprs &i) {
    return call.has(2) && beta != 0 ? product(i) * alpha + call.input(2)(i) * beta
                                    : product(i) * alpha;
  });
}

/// Field `index` of a row of `packed`, where each byte holds several from its low end.
Expr unpack(const Value &packed, Expr rowStart, Expr index, int64_t bits) {
  Expr byte = packed.flat(rowStart + index / (8 / bits));
  return cast(F32, binary(Op::Shr, byte, cast(U8, index % (8 / bits) * bits)) & ((1 << bits) - 1));
}

/// A matrix that the tasks cannot take as it is stored is only a formula, and is loaded
/// dequantised.
void noteQuantised(Builder &builder, const Value &matrix, const quant::StoredFormat &format,
                   const std::vector<Value> &stored) {
  Builder::QuantisedMatrix note{matrix.tensor, format, {}};
  std::vector<quant::StoredFormat::Tensor> declared;
  for (const Value &value : stored) {
    const formula::Tensor &tensor = builder.tensors[value.tensor];
    if (tensor.source != formula::Tensor::Source::Weight)
      return;
    note.sources.push_back(value.tensor);
    declared.push_back({tensor.type, tensor.shape});
  }
  try {
    format.check();
    format.checkTensors(declared);
  } catch (const BadInput &) {
    return;
  }
  builder.quantised.emplace(stored.front().tensor, note);
}

void quantisedMatMul(Call &call) {
  call.ignore({"accuracy_level"});
  call.expectDefault("weight_prepacked", 0);
  Value a = call.realInput(0, 1);
  Value packed = call.input(1);
  Value scales = call.inputLike(2, a);
  std::optional<Value> zeros = call.has(3) ? std::optional(call.input(3)) : std::nullopt;
  int64_t depth = call.count("K"), width = call.count("N"), block = call.count("block_size");
  int64_t bits = call.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8)
    throw BadInput("bits {} is not supported; expected 2, 4 or 8", bits);
  checkShape({width, depth});
  int64_t blocks = divideUp(depth, block);
  int64_t rowBytes = blocks * block * bits / 8;
  int64_t zerosInRow = zeros && zeros->type == U8 ? divideUp(blocks * bits, 8) : blocks;
  if (packed.type != U8 || block % 8 != 0 || packed.volume() != width * rowBytes ||
      scales.volume() != width * blocks || (zeros && zeros->volume() != width * zerosInRow))
    throw BadInput(
        "expected u8 weights of {}, with a scale, and a zero point if any, for each of {} blocks",
        describe({width, blocks, block * bits / 8}), width * blocks);

  Value weights = call.builder.compute(a.type, {width, depth}, [&](const Exprs &i) {
    Expr own = i[1] / block;
    Expr level = unpack(packed, i[0] * rowBytes, i[1], bits);
    Expr zero = !zeros              ? like(level, 1 << (bits - 1))
                : zeros->type == U8 ? unpack(*zeros, i[0] * zerosInRow, own, bits)
                                    : cast(F32, zeros->flat(i[0] * blocks + own));
    return (level - zero) * cast(F32, scales.flat(i[0] * blocks + own));
  });
  if (bits != 2)
    noteQuantised(call.builder, weights,
                  {.scheme = quant::StoredFormat::Scheme::MatMulNBits,
                   .code = bits == 4 ? quant::Code::Int4 : quant::Code::Int8,
                   .rows = width,
                   .depth = depth,
                   .group = block,
                   .hasZeros = zeros.has_value()},
                  zeros ? std::vector{packed, scales, *zeros} : std::vector{packed, scales});
  Value product = multiply(call.builder, a, transpose(call.builder, weights, {1, 0}));
  if (!call.has(5))
    return call.give(0, product);
  Value bias = call.inputLike(5, a);
  expectShape("a bias", bias, {width});
  call.give(a.type, product.shape, [&](const Exprs &i) { return product(i) + bias(i); });
}

/// A label for each axis. Those that "..." stands for are the numbers from 1, counted from its end.
std::string labelsOf(std::string term, int64_t unnamed) {
  if (size_t dots = term.find("..."); dots != std::string::npos) {
    std::string numbered;
    for (; unnamed > 0; --unnamed)
      numbered += char(unnamed);
    term.replace(dots, 3, numbered);
  }
  return term;
}

void einsum(Call &call) {
  std::string equation = call.find<std::string>("equation").value_or("");
  std::erase(equation, ' ');
  size_t arrow = equation.find("->");
  std::string left = equation.substr(0, arrow) + ",";
  std::vector<std::pair<Value, std::string>> operands;
  std::map<char, int64_t> extents;
  std::string all;
  for (size_t begin = 0, end = 0; (end = left.find(',', begin)) != std::string::npos;
       begin = end + 1) {
    Value value = call.inputLike(operands.size(), call.input(0));
    std::string labels =
        labelsOf(left.substr(begin, end - begin), value.rank() + 3 - int64_t(end - begin));
    if (std::ssize(labels) != value.rank())
      throw BadInput("the equation '{}' does not fit {}", equation, describe(value.shape));
    for (size_t axis = 0; axis < labels.size(); ++axis)
      extents[labels[axis]] =
          broadcast({extents.try_emplace(labels[axis], 1).first->second}, {value.shape[axis]})[0];
    all += labels;
    operands.emplace_back(value, labels);
  }
  std::string implied = "...";
  for (auto [label, extent] : extents)
    if (label > kMaxRank && std::ranges::count(all, label) == 1)
      implied += label;
  std::string kept =
      labelsOf(arrow == std::string::npos ? implied : equation.substr(arrow + 2),
               std::ranges::count_if(extents, [](auto entry) { return entry.first <= kMaxRank; }));
  Shape shape, summed;
  for (char label : kept) {
    if (!extents.contains(label) || std::ranges::count(kept, label) != 1)
      throw BadInput("the equation '{}' has a result with an unknown or repeated label", equation);
    shape.push_back(extents[label]);
  }
  for (auto [label, extent] : extents)
    if (kept.find(label) == std::string::npos) {
      kept += label;
      summed.push_back(extent);
    }
  checkShape(summed);
  call.give(operands[0].first.type, shape, [&](const Exprs &i) {
    return call.builder.sum(call.builder.lengths.joinedExtent(summed), [&](Expr k) {
      Exprs indices = joined(i, unflatten(k, summed));
      Expr product;
      for (const auto &[value, labels] : operands) {
        Exprs place;
        for (char label : labels)
          place.push_back(indices[kept.find(label)]);
        product = product ? product * value(place) : value(place);
      }
      return product;
    });
  });
}

} // namespace

Operators productOperators() {
  return {{"MatMul", matMul},
          {"Gemm", gemm},
          {"Einsum", einsum},
          {std::string(kMicrosoft) + "MatMulNBits", quantisedMatMul}};
}

} // namespace mpk::onnx
