#include "compiler/onnx/Builder.h"

#include "runtime/formula/Text.h"

#include <algorithm>
#include <fmt/format.h>

namespace mpk::onnx {

using namespace formula;

namespace {

constexpr size_t kMostInlinedNodes = 64;
constexpr int64_t kMostFoldedTerms = 1 << 12;
/// Shapes take a few dozen steps. These keep a file that asks for far more from hanging.
constexpr int kDeepestEvaluation = 500;
constexpr int64_t kMostEvaluationWork = int64_t(1) << 26;
/// They are copied, and many can stand for the same bytes of a file.
constexpr int64_t kMostLiteralBytes = 256 << 20;

Expr choiceAmong(Expr place, const Exprs &elements) {
  Expr chosen = elements.back();
  for (int64_t i = std::ssize(elements) - 1; i-- > 0;)
    chosen = select(equals(place, i), elements[i], chosen);
  return chosen;
}

Exprs constantsOf(Pool &pool, ElementType type, const std::vector<Scalar> &elements) {
  Exprs constants;
  for (Scalar element : elements)
    constants.push_back(pool.constant(isHalf(type) ? ElementType::F32 : type, element));
  return constants;
}

} // namespace

Expr Value::operator()(Exprs indices) const {
  if (indices.size() < shape.size())
    throw BadInput("expected a tensor of rank {} at most, found {}", indices.size(),
                   describe(shape));
  indices.erase(indices.begin(), indices.end() - rank());
  Expr load = builder->tensors.load(tensor, std::move(indices));
  const Tensor &held = builder->tensors[tensor];
  bool isKnown = load.is(Op::Load) && held.formula && !held.formula->loads && !held.reduces() &&
                 nodesOf(held.formula).size() <= kMostInlinedNodes;
  return widen(isKnown ? substituteAxes(held.formula, load->operands) : load);
}

Value Builder::valueOf(uint32_t tensor) const {
  return {this, tensor, tensors[tensor].type, tensors[tensor].shape};
}

std::string Builder::nextName() const { return fmt::format("{}~{}", name, tensors.size()); }

Value Builder::input(const std::string &inputName, ElementType type, const Shape &shape) {
  return valueOf(tensors.add({inputName, Tensor::Source::Input, type, shape}));
}

Value Builder::weight(const std::string &weightName, const StoredTensor &stored) {
  uint32_t tensor = tensors.add({weightName, Tensor::Source::Weight, *stored.type, stored.shape});
  weightBytes[tensor] = stored.bytes;
  return valueOf(tensor);
}

Value Builder::literal(ElementType type, const Shape &shape, std::string_view bytes) {
  checkShape(shape);
  literalBytes += std::ssize(bytes);
  if (literalBytes > kMostLiteralBytes)
    throw BadInput("the graph's constants take more than {} bytes; give large ones as weights of "
                   "the main graph, or as inputs",
                   kMostLiteralBytes);
  if (volumeOf(shape) > kMostFolded)
    return valueOf(
        tensors.add({nextName(), Tensor::Source::Literal, type, shape, {}, std::string(bytes)}));
  std::vector<Scalar> elements(volumeOf(shape));
  for (size_t i = 0; i < elements.size(); ++i)
    elements[i] = loadScalar(type, bytes, int64_t(i));
  return list(type, shape, constantsOf(pool(), type, elements));
}

Value Builder::list(ElementType type, const Shape &shape, const Exprs &elements) {
  return compute(type, shape,
                 [&](const Exprs &i) { return choiceAmong(flatten(pool(), i, shape), elements); });
}

Value Builder::literal(ElementType type, const Shape &shape, const std::vector<Scalar> &elements) {
  std::string bytes(elements.size() * bytesOf(type), 0);
  for (size_t i = 0; i < elements.size(); ++i)
    storeScalar(type, bytes.data(), int64_t(i), elements[i]);
  return literal(type, shape, bytes);
}

Value Builder::compute(ElementType type, const Shape &shape, const Formula &element) {
  tensors.check(shape);
  ElementType held = isHalf(type) ? ElementType::F32 : type;
  Exprs axes = pool().axes(shape);
  int64_t volume = volumeOf(shape);
  Expr body = volume == 0 ? pool().number(held, 0) : cast(held, element(axes));
  Exprs nodes = nodesOf(body);
  // What follows recurses.
  if (std::ranges::count_if(nodes, [](Expr node) { return !node->operands.empty(); }) >
      int64_t(kMaxNodes))
    throw BadInput("its formula has more than {} operators; split it over several nodes",
                   kMaxNodes);
  Exprs sums = nodesOf(body, Op::Reduce);
  if (!body->loads && !body.is(Op::Constant) && volume <= kMostFolded && !lengths.affect(body) &&
      (sums.empty() ? nodes.size() > 4 * size_t(volume)
                    : sums.size() == 1 && sums[0][0]->extent <= kMostFoldedTerms)) {
    Expr place = pool().freshIndex(volume);
    body = choiceAmong(
        flatten(pool(), axes, shape),
        constantsOf(pool(), held,
                    tabulate(substituteAxes(body, unflatten(place, shape)), place, volume)));
  }
  return {this, tensors.define(nextName(), shape, body), type, shape};
}

Value Builder::reshape(const Value &value, const Shape &shape) {
  if (checkedVolume(shape) != value.volume())
    throw BadInput("cannot view {} as {}", describe(value.shape), describe(shape));
  if (shape == value.shape)
    return value;
  lengths.checkReshape(value.shape, shape);
  return compute(value.type, shape,
                 [&](const Exprs &i) { return value.flat(flatten(pool(), i, shape)); });
}

Expr Builder::reduce(Op combiner, int64_t extent, const std::function<Expr(Expr)> &term) const {
  Expr index = pool().freshIndex(extent);
  Expr each = term(index);
  return extent == 0 ? identityOf(combiner, pool(), each->type)
                     : symbolic.reduce(combiner, index, each);
}

Evaluation Builder::evaluationOf(Expr expr, Exprs indices) {
  return {expr, std::move(indices), [this](int64_t tensor, std::span<const Scalar> place) {
            return elementOf(tensor, place);
          }};
}

bool Builder::loadsInput(Expr node) const {
  return node.is(Op::Load) && tensors[node->number].source == Tensor::Source::Input;
}

Scalar Builder::elementOf(uint32_t index, std::span<const Scalar> indices) {
  const Tensor &tensor = tensors[index];
  int64_t place = placeOf(indices, tensor.shape);
  if (tensor.source == Tensor::Source::Input)
    throw BadInput("the values of the input '{0}' decide a shape or a mode, which a kernel has "
                   "fixed; give it as a constant, with --constant {0}=FILE.npy",
                   tensor.name);
  if (tensor.source == Tensor::Source::Weight && weightBytes[index].empty())
    throw BadInput("the values of the weight '{}' decide a shape; list it under \"constants\"",
                   tensor.name);
  if (tensor.source == Tensor::Source::Weight && weightsRead)
    weightsRead->insert(tensor.name);
  if (!tensor.formula)
    return loadScalar(
        tensor.type,
        tensor.contents.empty() ? weightBytes[index] : std::string_view(tensor.contents), place);
  if (auto known = knownElements.find({index, place}); known != knownElements.end())
    return known->second;

  int64_t nodes = std::ssize(nodesOf(tensor.formula));
  work += std::max<int64_t>(64, nodes);
  if (tensor.reduces())
    work += tensor.formula[0]->extent * std::max<int64_t>(4, nodes / 16);
  if (++evaluationDepth > kDeepestEvaluation || work - workBeforeQuery > kMostEvaluationWork)
    throw BadInput("a shape takes too many steps to compute; store it as a constant");
  Shape axes;
  for (Scalar each : indices)
    axes.push_back(each.integer);
  Scalar element = evaluationOf(tensor.formula, pool().axes(tensor.shape)).at(axes);
  --evaluationDepth;
  return knownElements[{index, place}] = element;
}

std::vector<Scalar> Builder::elementsOf(const Value &value) {
  constexpr int64_t kMostElements = 1 << 16;
  if (value.volume() > kMostElements)
    throw BadInput("expected a short list, found {}", describe(value.shape));
  if (lengths.affectTensor(value.tensor)) {
    std::vector<Scalar> elements;
    for (Expr each : formulasOf(value)) {
      each = symbolic.choose(each);
      if (!each.is(Op::Constant))
        throw BadInput("it takes a number that changes with the length, and must have a fixed one");
      elements.push_back(each->value);
    }
    return elements;
  }
  Expr place = pool().freshIndex(value.volume());
  workBeforeQuery = work;
  return tabulate(value.flat(place), place, value.volume());
}

Exprs Builder::formulasOf(const Value &value) {
  if (!lengths.affectTensor(value.tensor))
    return constantsOf(pool(), value.type, elementsOf(value));
  if (value.volume() > 2 * kMaxRank || isData.ofFormula(value.tensor))
    throw BadInput("expected a short list that follows from shapes");
  Exprs elements;
  for (int64_t place = 0; place < value.volume(); ++place)
    elements.push_back(
        replaceLoads(symbolic.flat(value.flat(pool().integer(place))), [&](Expr load) {
          return lengths.affect(load) ? load
                                      : pool().constant(load->type, evaluationOf(load, {}).at({}));
        }));
  return elements;
}

std::vector<Scalar> Builder::tabulate(Expr expr, Expr place, int64_t count) {
  Evaluation evaluation = evaluationOf(expr, {place});
  std::vector<Scalar> elements(count);
  for (int64_t i = 0; i < count; ++i)
    elements[i] = evaluation.at(std::array{i});
  work += evaluation.work();
  return elements;
}

Shape broadcast(const Shape &a, const Shape &b) {
  Shape both = a.size() > b.size() ? a : b;
  const Shape &shorter = a.size() > b.size() ? b : a;
  auto extent = both.end() - std::ssize(shorter);
  for (int64_t other : shorter) {
    if (*extent != other && *extent != 1 && other != 1)
      throw BadInput("the shapes {} and {} do not broadcast", describe(a), describe(b));
    *extent = other == 1 ? *extent : other;
    ++extent;
  }
  return both;
}

std::string describe(const Shape &shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

} // namespace mpk::onnx
