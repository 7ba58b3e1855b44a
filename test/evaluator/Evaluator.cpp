#include "test/evaluator/Evaluator.h"

#include "runtime/support/Error.h"

#include <cmath>
#include <cstring>
#include <functional>
#include <mlir/Support/DebugStringHelper.h>
#include <numbers>
#include <numeric>

using namespace mlir;
using namespace mpk::graph;

namespace mpk::test {
namespace {

double dot(const double *left, const double *right, size_t count) {
  return std::inner_product(left, left + count, right, 0.0);
}

double decode(const char *bytes, ElementType type) {
  uint32_t bits = 0;
  std::memcpy(&bits, bytes, bytesOf(type));
  if (type == ElementType::F16)
    return APFloat(APFloat::IEEEhalf(), APInt(16, bits)).convertToDouble();
  return std::bit_cast<float>(type == ElementType::BF16 ? bits << 16 : bits);
}

template <typename Function>
Rows combine(Rows left, const Rows &right, Function function) {
  for (auto [result, other] : llvm::zip_equal(left, right))
    std::ranges::transform(result, other, result.begin(), function);
  return left;
}

double activate(double x, Activation function) {
  switch (function) {
  case Activation::Silu:
    return x / (1 + std::exp(-x));
  case Activation::Relu:
    return std::max(x, 0.0);
  case Activation::GeluTanh:
    return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
  }
  llvm_unreachable("every function has a case");
}

Rows activate(Rows rows, std::optional<Activation> function) {
  if (function)
    for (Row &row : rows)
      for (double &x : row)
        x = activate(x, *function);
  return rows;
}

double radiansPerPosition(FrequenciesAttr frequencies, size_t pair, size_t headSize) {
  double plain = std::pow(frequencies.getTheta().getValueAsDouble(), -2.0 * pair / headSize);
  if (!frequencies.getFactor())
    return plain;
  double slow = plain / frequencies.getFactor().getValueAsDouble();
  if (!frequencies.getOriginalContext())
    return slow;
  double turns = frequencies.getOriginalContext().getInt() * plain / (2 * std::numbers::pi);
  double low = frequencies.getLowTurns().getValueAsDouble();
  double high = frequencies.getHighTurns().getValueAsDouble();
  return std::lerp(slow, plain, std::clamp((turns - low) / (high - low), 0.0, 1.0));
}

Rows rotate(Rows rows, size_t headSize, FrequenciesAttr frequencies) {
  size_t half = headSize / 2;
  for (size_t pair = 0; frequencies && pair < half; ++pair) {
    double speed = radiansPerPosition(frequencies, pair, headSize);
    for (auto [position, row] : llvm::enumerate(rows)) {
      double cosine = std::cos(speed * position);
      double sine = std::sin(speed * position);
      for (size_t i = pair; i < row.size(); i += headSize) {
        double first = row[i];
        row[i] = first * cosine - row[i + half] * sine;
        row[i + half] = row[i + half] * cosine + first * sine;
      }
    }
  }
  return rows;
}

void softmax(Row &scores) {
  double most = *std::ranges::max_element(scores);
  double sum = 0;
  for (double &score : scores)
    sum += score = std::exp(score - most);
  for (double &score : scores)
    score /= sum;
}

Rows attend(const Rows &queries, const Rows &keys, const Rows &values, size_t headSize,
            double scale) {
  Rows results;
  for (auto [position, query] : llvm::enumerate(queries)) {
    Row &result = results.emplace_back(query.size());
    size_t group = query.size() / keys[position].size();
    for (size_t head = 0; head < query.size() / headSize; ++head) {
      size_t start = head * headSize;
      size_t kvStart = head / group * headSize;
      Row scores;
      for (size_t seen = 0; seen <= position; ++seen)
        scores.push_back(scale * dot(&query[start], &keys[seen][kvStart], headSize));
      softmax(scores);
      for (size_t seen = 0; seen <= position; ++seen)
        for (size_t i = 0; i < headSize; ++i)
          result[start + i] += scores[seen] * values[seen][kvStart + i];
    }
  }
  return results;
}

class Evaluator {
public:
  Evaluator(const WeightStore &weights, ArrayRef<int32_t> tokens)
      : weights(weights), tokens(tokens) {}

  Rows run(ModelOp model) {
    for (Operation &op : model.getBody()->without_terminator())
      if (!isa<TokensOp, WeightOp>(op))
        known.try_emplace(op.getResult(0), compute(&op));
    return rows(model.getBody()->getTerminator()->getOperand(0));
  }

private:
  const Rows &rows(Value value) const { return known.at(value); }

  /// One row of a matrix, or all of a vector.
  Row weightRow(Value weight, int64_t index = 0) const {
    auto op = weight.getDefiningOp<WeightOp>();
    const StoredTensor *tensor = weights.find(op.getName().str());
    if (!tensor || !tensor->type || op.getType().getShape() != ArrayRef(tensor->shape) ||
        toString(*tensor->type) != debugString(op.getType().getElementType()))
      throw BadInput("{}: no tensor \"{}\" of type {}", weights.origin().string(),
                     op.getName().str(), debugString(op.getType()));
    Row row(widthOf(weight));
    for (auto [column, x] : llvm::enumerate(row))
      x = decode(&tensor->bytes.at((index * row.size() + column) * bytesOf(*tensor->type)),
                 *tensor->type);
    return row;
  }

  Rows normalize(Value input, Value weight, FloatAttr epsilon) const {
    Rows result = rows(input);
    if (!weight)
      return result;
    Row gain = weightRow(weight);
    for (Row &row : result) {
      for (size_t start = 0; start < row.size(); start += gain.size()) {
        double meanSquare = dot(&row[start], &row[start], gain.size()) / gain.size();
        for (size_t i = 0; i < gain.size(); ++i)
          row[start + i] *= gain[i] / std::sqrt(meanSquare + epsilon.getValueAsDouble());
      }
    }
    return result;
  }

  Rows project(const Rows &inputs, Value weight, Value bias) const {
    int64_t outputs = tensorTypeOf(weight).getDimSize(0);
    Rows results(inputs.size(), bias ? weightRow(bias) : Row(outputs));
    for (int64_t output = 0; output < outputs; ++output) {
      Row factors = weightRow(weight, output);
      for (auto [input, result] : llvm::zip_equal(inputs, results))
        result[output] += dot(input.data(), factors.data(), factors.size());
    }
    return results;
  }

  Rows linear(LinearOp op) const {
    Rows input = normalize(op.getInput(), op.getNorm(), op.getEpsilonAttr());
    Rows result = project(input, op.getWeight(), op.getBias());
    if (op.getGate())
      result = combine(activate(project(input, op.getGate(), op.getGateBias()), op.getActivation()),
                       result, std::multiplies());
    else
      result = activate(result, op.getActivation());
    return op.getResidual() ? combine(result, rows(op.getResidual()), std::plus()) : result;
  }

  Rows attention(AttentionOp op) const {
    auto prepare = [&](Value heads, Value norm) {
      return rotate(normalize(heads, norm, op.getEpsilonAttr()), op.getHeadSize(),
                    op.getRotaryAttr());
    };
    return attend(prepare(op.getQuery(), op.getQueryNorm()), prepare(op.getKey(), op.getKeyNorm()),
                  rows(op.getValue()), op.getHeadSize(), op.getScale().convertToDouble());
  }

  Rows compute(Operation *any) const {
    if (auto op = dyn_cast<EmbeddingOp>(any)) {
      Rows result;
      for (int32_t token : tokens)
        result.push_back(weightRow(op.getTable(), token));
      return result;
    }
    if (auto op = dyn_cast<RmsNormOp>(any))
      return normalize(op.getInput(), op.getWeight(), op.getEpsilonAttr());
    if (auto op = dyn_cast<ActivationOp>(any))
      return activate(rows(op.getInput()), op.getFunction());
    if (auto op = dyn_cast<LinearOp>(any))
      return linear(op);
    if (auto op = dyn_cast<RotaryOp>(any))
      return rotate(rows(op.getInput()), op.getHeadSize(), op.getFrequencies());
    if (auto op = dyn_cast<AttentionOp>(any))
      return attention(op);
    if (auto op = dyn_cast<arith::AddFOp>(any))
      return combine(rows(op.getLhs()), rows(op.getRhs()), std::plus());
    if (auto op = dyn_cast<arith::MulFOp>(any))
      return combine(rows(op.getLhs()), rows(op.getRhs()), std::multiplies());
    throw Failure("the evaluator has no rule for {}", any->getName().getStringRef().str());
  }

  const WeightStore &weights;
  ArrayRef<int32_t> tokens;
  DenseMap<Value, Rows> known;
};

} // namespace

Rows evaluate(ModelOp model, const WeightStore &weights, ArrayRef<int32_t> tokens) {
  return Evaluator(weights, tokens).run(model);
}

double relativeError(const Rows &found, const Rows &expected) {
  if (!std::ranges::equal(found, expected,
                          [](const Row &a, const Row &b) { return a.size() == b.size(); }))
    return INFINITY;
  auto norm = [](const Rows &rows) {
    double sum = 0;
    for (const Row &row : rows)
      sum += dot(row.data(), row.data(), row.size());
    return std::sqrt(sum);
  };
  double difference = norm(combine(found, expected, std::minus()));
  return difference == 0 ? 0 : difference / norm(expected);
}

} // namespace mpk::test
