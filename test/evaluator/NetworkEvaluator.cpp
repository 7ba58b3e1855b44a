#include "test/evaluator/NetworkEvaluator.h"

#include "support/Error.h"

#include <cmath>
#include <mlir/Dialect/Linalg/IR/Linalg.h>

using namespace mlir;

namespace mpk::test {
namespace {

using Numbers = ArrayRef<double>;
using Rule = std::function<double(Numbers)>;

Rule unary(double (*function)(double)) {
  return [=](Numbers x) { return function(x[0]); };
}

template <typename Function>
Rule binary(Function function) {
  return [=](Numbers x) { return double(function(x[0], x[1])); };
}

template <typename Function>
Rule bitwise(Function function) {
  return [=](Numbers x) { return double(function(int64_t(x[0]), int64_t(x[1]))); };
}

/// By an op's name, or for a comparison its predicate.
const Rule &ruleFor(StringRef name) {
  static const llvm::StringMap<Rule> rules = [] {
    llvm::StringMap<Rule> all;
    auto add = [&](std::initializer_list<StringRef> names, const Rule &rule) {
      for (StringRef each : names)
        all[each] = rule;
    };
    add({"addf", "addi"}, binary(std::plus()));
    add({"subf", "subi"}, binary(std::minus()));
    add({"mulf", "muli"}, binary(std::multiplies()));
    add({"divf"}, binary(std::divides()));
    add({"divsi", "divui"}, bitwise(std::divides()));
    add({"remsi", "remui"}, bitwise(std::modulus()));
    add({"andi"}, bitwise(std::bit_and()));
    add({"ori"}, bitwise(std::bit_or()));
    add({"xori"}, bitwise(std::bit_xor()));
    add({"minimumf", "minsi", "minui"}, binary([](double a, double b) { return std::min(a, b); }));
    add({"maximumf", "maxsi", "maxui"}, binary([](double a, double b) { return std::max(a, b); }));
    add({"oeq", "eq"}, binary(std::equal_to()));
    add({"olt", "slt", "ult"}, binary(std::less()));
    add({"ole", "sle", "ule"}, binary(std::less_equal()));
    add({"select"}, [](Numbers x) { return x[0] != 0 ? x[1] : x[2]; });
    add({"checked_index"}, [](Numbers x) { return x[0] < 0 ? x[0] + x[1] : x[0]; });
    add({"negf"}, [](Numbers x) { return -x[0]; });
    add({"index_cast", "extf", "truncf", "extsi", "extui", "trunci", "sitofp", "uitofp",
         "unrealized_conversion_cast"},
        [](Numbers x) { return x[0]; });
    add({"fptosi"}, unary(std::trunc));
    add({"absf", "absi"}, unary(std::fabs));
    add({"exp"}, unary(std::exp));
    add({"log"}, unary(std::log));
    add({"sqrt"}, unary(std::sqrt));
    add({"erf"}, unary(std::erf));
    add({"tanh"}, unary(std::tanh));
    add({"sin"}, unary(std::sin));
    add({"cos"}, unary(std::cos));
    return all;
  }();
  auto found = rules.find(name);
  if (found == rules.end())
    throw Failure("the evaluator has no rule for {}", name.str());
  return found->second;
}

double numberOf(Attribute attribute) {
  if (auto real = dyn_cast<FloatAttr>(attribute))
    return real.getValueAsDouble();
  APInt whole = cast<IntegerAttr>(attribute).getValue();
  return whole.getBitWidth() == 1 ? double(whole.getZExtValue()) : double(whole.getSExtValue());
}

int64_t placeOf(Value tensor, Numbers indices) {
  int64_t place = 0;
  for (auto [index, extent] : llvm::zip_equal(indices, graph::tensorTypeOf(tensor).getShape())) {
    if (index < 0 || index >= double(extent))
      throw Failure("the index {} is outside an axis of {}", index, extent);
    place = place * extent + int64_t(index);
  }
  return place;
}

class Evaluator {
public:
  NamedTensors run(graph::NetworkOp network, const NamedTensors &given) {
    NamedTensors results;
    for (Operation &op : *network.getBody())
      if (auto result = dyn_cast<graph::ResultOp>(op))
        results[result.getName().str()] = tensors.at(result.getValue());
      else if (isa<graph::InputOp, graph::WeightOp>(op))
        tensors.try_emplace(op.getResult(0), given.at(graph::nameOf(&op).str()));
      else
        tensors.try_emplace(op.getResult(0), compute(&op));
    return results;
  }

private:
  struct Step {
    Rule rule;
    SmallVector<size_t> operands;
  };

  std::vector<double> compute(Operation *op) {
    if (auto constant = dyn_cast<arith::ConstantOp>(op))
      return {numberOf(constant.getValue())};
    if (auto literal = dyn_cast<graph::LiteralOp>(op)) {
      auto numbers = llvm::map_range(literal.getValue().getValues<Attribute>(), numberOf);
      return {numbers.begin(), numbers.end()};
    }
    if (isa<tensor::EmptyOp>(op))
      return std::vector<double>(graph::tensorTypeOf(op->getResult(0)).getNumElements(), NAN);
    return compute(cast<linalg::LinalgOp>(op));
  }

  Rule ruleOf(Operation &op, const std::vector<double> &loops) const {
    if (auto constant = dyn_cast<arith::ConstantOp>(op))
      return [value = numberOf(constant.getValue())](Numbers) { return value; };
    if (auto index = dyn_cast<linalg::IndexOp>(op))
      return [&loop = loops[index.getDim()]](Numbers) { return loop; };
    if (auto extract = dyn_cast<tensor::ExtractOp>(op))
      return [&elements = tensors.at(extract.getTensor()), source = extract.getTensor()](
                 Numbers indices) { return elements[placeOf(source, indices)]; };
    if (auto comparison = dyn_cast<arith::CmpFOp>(op))
      return ruleFor(stringifyEnum(comparison.getPredicate()));
    if (auto comparison = dyn_cast<arith::CmpIOp>(op))
      return ruleFor(stringifyEnum(comparison.getPredicate()));
    return ruleFor(op.getName().stripDialect());
  }

  std::vector<double> compute(linalg::LinalgOp op) {
    std::vector<double> result = tensors.at(op.getDpsInits().front());
    SmallVector<int64_t> extents = op.getStaticLoopRanges();
    std::vector<double> loops(extents.size());
    DenseMap<Value, size_t> slots;
    std::vector<Step> steps;
    std::vector<std::function<int64_t()>> places;
    for (OpOperand &operand : op->getOpOperands()) {
      places.emplace_back([&, map = op.getMatchingIndexingMap(&operand), tensor = operand.get()] {
        auto indices = llvm::map_to_vector(map.getResults(), [&](AffineExpr index) {
          auto loop = dyn_cast<AffineDimExpr>(index);
          return loop ? loops[loop.getPosition()]
                      : double(cast<AffineConstantExpr>(index).getValue());
        });
        return isa<ShapedType>(tensor.getType()) ? placeOf(tensor, indices) : 0;
      });
      const std::vector<double> &elements =
          op.isDpsInit(&operand) ? result : tensors.at(operand.get());
      slots[op.getMatchingBlockArgument(&operand)] = steps.size();
      steps.push_back(
          {[&elements, place = places.back()](Numbers) { return elements[place()]; }, {}});
    }
    for (Operation &inner : op.getBlock()->without_terminator()) {
      slots[inner.getResult(0)] = steps.size();
      steps.push_back(
          {ruleOf(inner, loops),
           llvm::map_to_vector(inner.getOperands().drop_front(isa<tensor::ExtractOp>(inner)),
                               [&](Value operand) { return slots.at(operand); })});
    }

    size_t yielded = slots.at(op.getBlock()->getTerminator()->getOperand(0));
    std::vector<double> values(steps.size());
    for (int64_t trip = 0, trips = ShapedType::getNumElements(extents); trip < trips; ++trip) {
      for (int64_t loop = std::ssize(loops), rest = trip; loop-- > 0; rest /= extents[loop])
        loops[loop] = double(rest % extents[loop]);
      for (auto [step, value] : llvm::zip(steps, values))
        value = step.rule(
            llvm::map_to_vector<8>(step.operands, [&](size_t slot) { return values[slot]; }));
      result[places.back()()] = values[yielded];
    }
    return result;
  }

  DenseMap<Value, std::vector<double>> tensors;
};

} // namespace

NamedTensors evaluate(graph::NetworkOp network, const NamedTensors &given) {
  return Evaluator().run(network, given);
}

} // namespace mpk::test
