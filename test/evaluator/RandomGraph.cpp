#include "test/evaluator/RandomGraph.h"

#include "ir/graph/GraphBuilder.h"

#include <random>

using namespace mlir;
using namespace mpk::graph;

namespace mpk::test {
namespace {

class Generator {
public:
  Generator(MLIRContext &context, uint64_t seed) : builder(context), random(seed) {}

  OwningOpRef<ModuleOp> generate() {
    auto module = builder.startModel(kRandomGraphContext);
    int64_t vocabulary = between(5, 150);
    Value table = weight({vocabulary, anyWidth()});
    Value positions = chance(15) ? weight({kRandomGraphContext, widthOf(table)}) : nullptr;
    Value x = note(builder.embedding(builder.tokens(), table, perhaps(15, 0.75F), positions), 1);
    for (int64_t blocks = between(1, 7); blocks > 0; --blocks) {
      auto block = pick({&Generator::dense, &Generator::gated, &Generator::attention,
                         &Generator::pointwise, &Generator::experts});
      Value result = (this->*block)(x);
      // Sometimes the block is left dead.
      if (!chance(8))
        x = tame(chance(50) ? residual(x, result) : result, 4);
    }
    if (chance(25))
      x = note(builder.linear(perhapsNorm(linear(x, widthOf(table))), table), magnitude(x));
    else
      x = linear(perhapsNorm(x), vocabulary);
    builder.output(chance(15) ? builder.add(x, partner(x)) : x);
    return module;
  }

private:
  int64_t between(int64_t least, int64_t most) { return least + random() % (most - least + 1); }
  bool chance(int percent) { return between(1, 100) <= percent; }

  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[random() % choices.size()];
  }

  template <typename T>
  std::optional<T> perhaps(int percent, T value) {
    return chance(percent) ? std::optional(value) : std::nullopt;
  }

  int64_t anyWidth() { return chance(40) ? 16 * between(1, 6) : between(7, 90); }
  Type anyType() { return builder.weightElementType(pick({"bf16", "bf16", "f16", "f32"})); }
  float anyEpsilon() { return pick({1e-6F, 1e-6F, 1e-6F, 0.03F}); }

  Value weight(ArrayRef<int64_t> shape, Type type = {}) {
    return builder.weight("w" + std::to_string(weightCount++), type ? type : anyType(), shape);
  }

  /// Offers `value` to later ops, with a rough bound on the size of its elements.
  Value note(Value value, double magnitude) {
    magnitudes[value] = magnitude;
    return value;
  }
  double magnitude(Value value) const { return magnitudes.lookup(value); }
  Value tame(Value x, double limit) { return magnitude(x) > limit ? norm(x, widthOf(x)) : x; }

  /// An earlier value as wide as `x`, perhaps `x` itself. A second use keeps it from fusing.
  Value partner(Value x) {
    SmallVector<Value> candidates;
    for (auto [value, magnitude] : magnitudes)
      if (value.getType() == x.getType() && (magnitude <= 4 || value == x))
        candidates.push_back(value);
    return candidates[random() % candidates.size()];
  }

  Value norm(Value x, int64_t group) {
    Value gain = weight({group});
    if (group == widthOf(x) && chance(20)) {
      Value bias = weight({group});
      return note(builder.layerNorm(x, gain, bias, anyEpsilon()), 1.5);
    }
    bool hasUnitOffset = chance(20);
    return note(builder.rmsNorm(x, gain, anyEpsilon(), hasUnitOffset), 1 + hasUnitOffset);
  }
  Value perhapsNorm(Value x) { return chance(60) ? norm(x, widthOf(x)) : x; }

  Value linear(Value x, int64_t outputs, Type type = {}) {
    Value matrix = weight({outputs, widthOf(x)}, type);
    Value bias = chance(40) ? weight({outputs}) : nullptr;
    return note(builder.linear(x, matrix, bias), magnitude(x));
  }

  Value activate(Value x) {
    auto function = pick({Activation::Silu, Activation::Relu, Activation::GeluTanh,
                          Activation::Gelu, Activation::SoftCap});
    auto cap = function == Activation::SoftCap ? std::optional(pick({1.5F, 30.0F})) : std::nullopt;
    return note(builder.activation(x, function, cap), magnitude(x));
  }

  Value add(Value left, Value right) {
    if (chance(50))
      std::swap(left, right);
    return note(builder.add(left, right), magnitude(left) + magnitude(right));
  }

  Value mul(Value left, Value right) {
    if (chance(50))
      std::swap(left, right);
    return note(builder.mul(left, right), 2 * magnitude(left) * magnitude(right));
  }

  Value residual(Value x, Value branch) {
    // The addend may be made after the linear that will absorb it.
    if (chance(35))
      return add(branch, chance(50) ? linear(x, widthOf(branch)) : partner(branch));
    branch = linear(branch, widthOf(x));
    return add(chance(25) ? activate(x) : x, branch);
  }

  Value dense(Value x) {
    x = perhapsNorm(x);
    x = linear(x, chance(40) ? widthOf(x) : anyWidth());
    while (chance(45))
      x = activate(x);
    return x;
  }

  Value gated(Value x) {
    x = perhapsNorm(tame(x, 2));
    int64_t width = anyWidth();
    Type type = anyType();
    Value gate = linear(x, width, type);
    if (chance(75))
      gate = activate(gate);
    Value input = chance(15) ? perhapsNorm(partner(x)) : x;
    Value up = linear(input, width, chance(15) ? anyType() : type);
    return mul(gate, chance(10) ? activate(up) : up);
  }

  /// Every expert is chosen, since rounding could change a choice, and nothing bounds that error.
  Value experts(Value x) {
    x = perhapsNorm(tame(x, 2));
    int64_t count = between(1, 5);
    int64_t hidden = anyWidth();
    auto stack = [&](int64_t matrices, ArrayRef<int64_t> shape) {
      Type type = anyType();
      SmallVector<Value> pieces(matrices);
      for (Value &piece : pieces)
        piece = weight(shape, type);
      return builder.stack("s" + std::to_string(weightCount), pieces);
    };
    Value router = builder.linear(x, weight({count, widthOf(x)}));
    Value gateUp = stack(2 * count, {hidden, widthOf(x)});
    Value down = stack(count, {widthOf(x), hidden});
    Value result =
        note(builder.experts(x, router, gateUp, down, count, chance(50), Activation::Silu),
             2 * magnitude(x) * magnitude(x));
    return chance(50) ? add(x, result) : result;
  }

  FrequenciesAttr anyFrequencies(int64_t headSize) {
    Frequencies members{.theta = pick({100.0, 1e4, 12345.678, 1e6}),
                        .factor = perhaps(50, between(11, 80) / 10.0),
                        .dimensions = perhaps(30, 2 * between(1, headSize / 2)),
                        .amplitude = perhaps(20, 1.125F)};
    if (members.factor && chance(50)) {
      members.lowTurns = 1;
      members.highTurns = 4;
      members.originalContext = between(16, 128);
    }
    return builder.frequencies(members);
  }

  Value attention(Value x) {
    x = perhapsNorm(tame(x, 2));
    int64_t size = pick({2, 6, 8, 16, 24, 40, 64});
    int64_t kvWidth = size * between(1, 3);
    FrequenciesAttr frequencies = chance(75) ? anyFrequencies(size) : nullptr;
    bool normed = size > 2 && chance(55);
    auto heads = [&](int64_t width) {
      Value result = linear(x, width);
      if (normed && chance(85))
        result = norm(result, chance(85) ? size : width);
      return frequencies ? builder.rotary(result, size, frequencies) : result;
    };
    Value query = heads(kvWidth * between(1, 3));
    Value key = widthOf(query) == kvWidth && chance(15) ? query : heads(kvWidth);
    Value value = linear(x, kvWidth);
    AttentionOptions options{perhaps(25, 1.0F / size), perhaps(35, between(1, 40)),
                             perhaps(20, 2.0F)};
    auto attend = [&](Value values) {
      return note(builder.attention(query, key, values, size, options), magnitude(values));
    };
    Value result = attend(value);
    return chance(15) ? add(result, attend(partner(value))) : result;
  }

  Value pointwise(Value x) {
    switch (between(0, 4)) {
    case 0:
      return activate(x);
    case 1:
      return add(x, partner(x));
    case 2:
      return mul(x, partner(x));
    case 3:
      return add(x, note(builder.clone(*x.getDefiningOp())->getResult(0), magnitude(x)));
    default:
      int64_t group = between(7, widthOf(x) + 7);
      while (group < widthOf(x) && widthOf(x) % group != 0)
        ++group;
      return norm(x, std::min(group, widthOf(x)));
    }
  }

  GraphBuilder builder;
  std::mt19937_64 random;
  llvm::MapVector<Value, double> magnitudes;
  int weightCount = 0;
};

} // namespace

OwningOpRef<ModuleOp> makeRandomGraph(MLIRContext &context, uint64_t seed) {
  return Generator(context, seed).generate();
}

std::vector<int32_t> makeRandomTokens(ModelOp model, size_t count, uint64_t seed) {
  int64_t vocabulary = kMaxExtent;
  for (EmbeddingOp op : model.getOps<EmbeddingOp>())
    vocabulary = std::min(vocabulary, op.getTable().getType().getDimSize(0));
  std::mt19937_64 random(seed);
  std::vector<int32_t> tokens(count);
  for (int32_t &token : tokens)
    token = random() % vocabulary;
  return tokens;
}

} // namespace mpk::test
