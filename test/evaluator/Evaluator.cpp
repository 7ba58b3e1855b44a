#include "test/evaluator/Evaluator.h"

#include "support/Error.h"
#include "test/evaluator/WeightValues.h"

#include <cmath>
#include <functional>
#include <numbers>
#include <numeric>

using namespace mlir;
using namespace mpk::graph;

namespace mpk::test {
namespace {

double dot(const double *left, const double *right, size_t count) {
  return std::inner_product(left, left + count, right, 0.0);
}

template <typename Function>
Rows combine(Rows left, const Rows &right, Function function) {
  for (auto [result, other] : llvm::zip_equal(left, right))
    std::ranges::transform(result, other, result.begin(), function);
  return left;
}

double capped(double x, FloatAttr cap) {
  return cap ? cap.getValueAsDouble() * std::tanh(x / cap.getValueAsDouble()) : x;
}

double activate(double x, Activation function, FloatAttr cap, FloatAttr factor) {
  switch (function) {
  case Activation::Silu:
    return x / (1 + std::exp(-x));
  case Activation::Relu:
    return std::max(x, 0.0);
  case Activation::GeluTanh:
    return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
  case Activation::Gelu:
    return x / 2 * std::erfc(-x / std::numbers::sqrt2);
  case Activation::SoftCap:
    return capped(x, cap);
  case Activation::Scale:
    return factor.getValueAsDouble() * x;
  }
  llvm_unreachable("every function has a case");
}

Rows activate(Rows rows, std::optional<Activation> function, FloatAttr cap = {},
              FloatAttr factor = {}) {
  if (function)
    for (Row &row : rows)
      for (double &x : row)
        x = activate(x, *function, cap, factor);
  return rows;
}

double radiansPerPosition(FrequenciesAttr frequencies, size_t pair, size_t headSize,
                          int64_t length) {
  if (ArrayAttr radians = frequencies.getRadians()) {
    if (frequencies.getLongRadians() && length > frequencies.getOriginalContext().getInt())
      radians = frequencies.getLongRadians();
    return cast<FloatAttr>(radians[pair]).getValueAsDouble();
  }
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
  if (!frequencies)
    return rows;
  size_t half = rotatedDimensions(frequencies, headSize) / 2;
  double amplitude = frequencies.getAmplitude() ? frequencies.getAmplitude().getValueAsDouble() : 1;
  for (size_t pair = 0; pair < half; ++pair) {
    double speed = radiansPerPosition(frequencies, pair, 2 * half, std::ssize(rows));
    for (auto [position, row] : llvm::enumerate(rows)) {
      double cosine = amplitude * std::cos(speed * position);
      double sine = amplitude * std::sin(speed * position);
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

Rows attend(const Rows &queries, const Rows &keys, const Rows &values, AttentionOp op) {
  size_t headSize = op.getHeadSize();
  double scale = op.getScale().convertToDouble();
  Rows results;
  for (auto [position, query] : llvm::enumerate(queries)) {
    Row &result = results.emplace_back(query.size());
    size_t group = query.size() / keys[position].size();
    for (size_t head = 0; head < query.size() / headSize; ++head) {
      size_t start = head * headSize;
      size_t kvStart = head / group * headSize;
      Row scores;
      size_t first = position + 1 - std::min(position + 1, op.getWindow().value_or(SIZE_MAX));
      for (size_t seen = first; seen <= position; ++seen)
        scores.push_back(capped(scale * dot(&query[start], &keys[seen][kvStart], headSize),
                                op.getSoftCapAttr()));
      softmax(scores);
      for (size_t seen = first; seen <= position; ++seen)
        for (size_t i = 0; i < headSize; ++i)
          result[start + i] += scores[seen - first] * values[seen][kvStart + i];
    }
  }
  return results;
}

class Evaluator {
public:
  Evaluator(const WeightStore &weights, ArrayRef<int32_t> tokens,
            std::optional<quant::Code> rounding)
      : weights(weights), tokens(tokens), rounding(rounding) {}

  Rows run(ModelOp model) {
    for (Operation &op : model.getBody()->without_terminator())
      if (!isa<TokensOp>(op) && !isScaffolding(&op) && hasRows(op.getResult(0)))
        known.try_emplace(op.getResult(0), compute(&op));
    return rows(model.getBody()->getTerminator()->getOperand(0));
  }

private:
  const Rows &rows(Value value) const { return known.at(value); }

  Row weightRow(Value weight, int64_t index = 0) const { return weights.row(weight, index); }

  template <typename Op>
  Rows normalize(Op op, Value input, Value weight, Value bias = {}, bool hasOffset = false) const {
    Rows result = rows(input);
    if (!weight)
      return result;
    Row gain = weightRow(weight);
    Row shift = bias ? weightRow(bias) : Row(gain.size());
    for (Row &row : result) {
      double mean = bias ? std::accumulate(row.begin(), row.end(), 0.0) / row.size() : 0;
      for (double &x : row)
        x -= mean;
      for (size_t start = 0; start < row.size(); start += gain.size()) {
        double meanSquare = dot(&row[start], &row[start], gain.size()) / gain.size();
        double rms = std::sqrt(meanSquare + op.getEpsilonAttr().getValueAsDouble());
        for (size_t i = 0; i < gain.size(); ++i)
          row[start + i] = row[start + i] / rms * (gain[i] + hasOffset) + shift[i];
      }
    }
    return result;
  }

  /// With `count` rows of the matrix, from `first` on.
  Rows project(const Rows &inputs, Value matrix, int64_t first, int64_t count,
               std::optional<quant::Code> code) const {
    Rows results(inputs.size(), Row(count));
    for (int64_t output = 0; output < count; ++output) {
      Row factors = weights.row(matrix, first + output, code);
      for (auto [input, result] : llvm::zip_equal(inputs, results))
        result[output] = dot(input.data(), factors.data(), factors.size());
    }
    return results;
  }

  Rows withResidual(Rows result, Value residual) const {
    return residual ? combine(std::move(result), rows(residual), std::plus()) : result;
  }

  Rows linear(LinearOp op) const {
    bool isRouter = llvm::any_of(op->getUsers(), [&](Operation *user) {
      return isa<ExpertsOp>(user) && cast<ExpertsOp>(user).getRouter() == op.getResult();
    });
    Rows input = normalize(op, op.getInput(), op.getNorm(), op.getNormBias(), op.getUnitOffset());
    auto affine = [&](Value matrix, Value bias) {
      Rows product = project(input, matrix, 0, widthOf(op), isRouter ? std::nullopt : rounding);
      return bias ? combine(product, Rows(input.size(), weightRow(bias)), std::plus()) : product;
    };
    Rows result = affine(op.getWeight(), op.getBias());
    if (op.getGate())
      result = combine(activate(affine(op.getGate(), op.getGateBias()), op.getActivation(),
                                op.getCapAttr(), op.getFactorAttr()),
                       result, std::multiplies());
    else
      result = activate(result, op.getActivation(), op.getCapAttr(), op.getFactorAttr());
    return withResidual(result, op.getResidual());
  }

  Row expert(ExpertsOp op, const Row &input, int64_t index) const {
    int64_t hidden = widthOf(op.getDown());
    Rows gate = project({input}, op.getGateUp(), 2 * index * hidden, hidden, rounding);
    Rows up = project({input}, op.getGateUp(), (2 * index + 1) * hidden, hidden, rounding);
    return project(combine(activate(gate, op.getFunction()), up, std::multiplies()), op.getDown(),
                   index * widthOf(op), widthOf(op), rounding)[0];
  }

  Rows experts(ExpertsOp op) const {
    Rows results;
    for (auto [input, logits] : llvm::zip_equal(rows(op.getInput()), rows(op.getRouter()))) {
      Row shares = logits;
      softmax(shares);
      auto chosen = llvm::to_vector(llvm::seq<int64_t>(std::ssize(shares)));
      llvm::sort(chosen, [&](int64_t a, int64_t b) {
        return std::pair(-logits[a], a) < std::pair(-logits[b], b);
      });
      chosen.resize(op.getTopK());
      double total = 0;
      for (int64_t index : chosen)
        total += shares[index];
      Row &result = results.emplace_back(input.size());
      for (int64_t index : chosen) {
        Row own = expert(op, input, index);
        for (auto [sum, term] : llvm::zip_equal(result, own))
          sum += term * shares[index] / (op.getNormalize() ? total : 1);
      }
    }
    return withResidual(results, op.getResidual());
  }

  Rows embedding(EmbeddingOp op) const {
    Rows results;
    for (auto [position, token] : llvm::enumerate(tokens)) {
      Row &result = results.emplace_back(weightRow(op.getTable(), token));
      Row added = op.getPositions() ? weightRow(op.getPositions(), position) : Row(result.size());
      for (auto [x, addend] : llvm::zip_equal(result, added))
        x = x * (op.getScale() ? op.getScale()->convertToDouble() : 1) + addend;
    }
    return results;
  }

  Rows attention(AttentionOp op) const {
    auto prepare = [&](Value heads, Value norm) {
      return rotate(normalize(op, heads, norm, {}, op.getUnitOffset()), op.getHeadSize(),
                    op.getRotaryAttr());
    };
    return attend(prepare(op.getQuery(), op.getQueryNorm()), prepare(op.getKey(), op.getKeyNorm()),
                  rows(op.getValue()), op);
  }

  Rows compute(Operation *any) const {
    if (auto op = dyn_cast<EmbeddingOp>(any))
      return embedding(op);
    if (auto op = dyn_cast<RmsNormOp>(any))
      return withResidual(normalize(op, op.getInput(), op.getWeight(), {}, op.getUnitOffset()),
                          op.getResidual());
    if (auto op = dyn_cast<LayerNormOp>(any))
      return normalize(op, op.getInput(), op.getWeight(), op.getBias());
    if (auto op = dyn_cast<ActivationOp>(any))
      return activate(rows(op.getInput()), op.getFunction(), op.getCapAttr(), op.getFactorAttr());
    if (auto op = dyn_cast<ExpertsOp>(any))
      return experts(op);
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

  WeightValues weights;
  ArrayRef<int32_t> tokens;
  std::optional<quant::Code> rounding;
  DenseMap<Value, Rows> known;
};

} // namespace

Rows evaluate(ModelOp model, const WeightStore &weights, ArrayRef<int32_t> tokens,
              std::optional<quant::Code> rounding) {
  return Evaluator(weights, tokens, rounding).run(model);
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
