#include "compiler/decoder/Lifting.h"

#include "compiler/decoder/Activations.h"
#include "compiler/decoder/AttentionPattern.h"
#include "compiler/decoder/Logits.h"
#include "compiler/decoder/RowPatterns.h"
#include "ir/graph/GraphBuilder.h"
#include "passes/graph/Formulas.h"

namespace mpk::decoder {
namespace {

using namespace formula;
using mlir::Value;

/// Every function takes a flat formula over the probe's row and a column of `width`.
class Lifting {
public:
  Lifting(mlir::MLIRContext &context, Probe &probe, Caches &caches, RotaryMatcher &rotary)
      : builder(context), probe(probe), pool(probe.pool()), tensors(probe.builder.tensors),
        caches(caches), rotary(rotary), ownRow(pool.axis(0, graph::kFormulaRows)) {}

  mlir::OwningOpRef<mlir::ModuleOp> run() {
    mlir::OwningOpRef<mlir::ModuleOp> module = builder.startModel(1);
    Logits logits = findLogits(probe);
    builder.output(lift(logits.value, logits.vocabulary));
    if (!hasAttention)
      throw BadInput("it has no causal attention");
    probe.checkAssumptions(logits.output);
    if (std::optional<std::string> error = graph::findError(*module))
      throw BadInput("{}", *error);
    return module;
  }

private:
  /// The part of a generic op's formula that is being rewritten.
  struct Region {
    int64_t width;
    /// What it loads at several columns, as rotary does. Each is computed once, as a whole.
    std::set<int64_t> scattered = {};
    ExprMap<Expr> done = {};
  };

  Expr overRows(Expr value, int64_t width) {
    Region region{width};
    std::set<int64_t> loaded;
    for (Expr load : probe.dataLoadsOf(value))
      if (!loaded.insert(load->number).second)
        region.scattered.insert(load->number);
    return overRows(value, region);
  }

  Value lift(Expr value, int64_t width) {
    if (Value op = tuned(value, width))
      return op;
    return liftGenerically(value, width);
  }

  Value tuned(Expr value, int64_t width) {
    std::pair key(value->serial, width);
    if (auto found = tunedValues.find(key); found != tunedValues.end())
      return found->second;
    Expr column = probe.column(width);
    auto isOwn = [&](Expr index) {
      return index == probe.row || index == column || probe.lengths.isSymbol(index);
    };
    bool isRow = value->type == ElementType::F32 && probe.isData(value) &&
                 value.dependsOn(probe.row) && llvm::all_of(value->freeIndices, isOwn) &&
                 (width == 1 || value.dependsOn(column));
    Value result = isRow ? findTuned(value, width) : nullptr;
    return tunedValues[key] = result;
  }

  Value findTuned(Expr value, int64_t width) {
    if (auto linear = matchLinear(probe, value, width)) {
      Value input = lift(linear->input, linear->depth);
      Value weight = quantisedWeightOf(linear->weight, width, linear->depth);
      weight = weight ? weight : weightOf(linear->weight, {width, linear->depth});
      return builder.linear(input, weight,
                            linear->bias ? weightOf(linear->bias, {width}) : nullptr);
    }
    if (auto attention = matchAttention(probe, caches, value, width))
      return liftAttention(*attention, width);
    if (auto norm = matchRmsNorm(probe, value, width)) {
      Value input = lift(norm->input, width);
      return builder.rmsNorm(input, weightOf(norm->weight, {norm->group}), norm->epsilon);
    }
    if (auto embedding = matchEmbedding(probe, value, width))
      return builder.embedding(builder.tokens(),
                               weightOf(embedding->table, {embedding->rows, width}));
    if (Expr argument = soleArgumentOf(probe, value)) {
      std::optional<graph::Activation> function = matchActivation(value, argument);
      return function ? builder.activation(lift(argument, width), *function) : nullptr;
    }
    if ((!value.is(Op::Add) && !value.is(Op::Mul)) || !isWide(value[0], width) ||
        !isWide(value[1], width) || (!tuned(value[0], width) && !tuned(value[1], width)))
      return nullptr;
    Value left = lift(value[0], width);
    Value right = lift(value[1], width);
    return value.is(Op::Add) ? builder.add(left, right) : builder.mul(left, right);
  }

  bool isWide(Expr value, int64_t width) {
    return probe.isData(value) && value.dependsOn(probe.column(width));
  }

  Value liftAttention(const AttentionMatch &match, int64_t width) {
    hasAttention = true;
    int64_t size = match.headSize;
    auto query = rotary.match(match.query, width, size);
    auto key = query ? rotary.match(match.key, match.kvWidth, size) : std::nullopt;
    bool rotates = key && query->speeds == key->speeds;
    auto heads = [&](Expr plain, const std::optional<RotaryMatch> &rotated, int64_t columns) {
      if (!rotates)
        return lift(plain, columns);
      return builder.rotary(
          lift(rotated->input, columns), size,
          builder.frequencies({.radians = {rotated->speeds.begin(), rotated->speeds.end()}}));
    };
    Value queries = heads(match.query, query, width);
    Value keys = heads(match.key, key, match.kvWidth);
    return builder.attention(queries, keys, lift(match.value, match.kvWidth), size,
                             {.scale = match.scale * (rotates ? query->scale * key->scale : 1)});
  }

  /// Null unless `value` is rows of a matrix that the tasks can take quantised.
  Value quantisedWeightOf(Expr value, int64_t width, int64_t depth) {
    for (uint32_t source : tensorsOf(value)) {
      auto [begin, end] = probe.builder.quantised.equal_range(source);
      for (const auto &[codes, matrix] : llvm::make_range(begin, end))
        if (std::optional<int64_t> first = matchRows(probe, value, matrix.tensor, width, depth))
          return builder.dequantize(
              claimName(tensors[codes].name + ".dequantized"),
              llvm::map_to_vector(matrix.sources, [&](uint32_t each) { return valueOf(each); }),
              toText(matrix.format), {width, *first}, depth);
    }
    return nullptr;
  }

  /// A stored weight if it is one as it is, else one that is derived.
  Value weightOf(Expr value, const Shape &shape) {
    std::vector<uint32_t> sources = tensorsOf(value);
    if (value.is(Op::Cast) && isHalf(value[0]->type))
      value = value[0];
    if (value.is(Op::Load) && isTunedType(value->type) && probe.tensorOf(value).shape == shape &&
        value->operands == pool.axes(shape))
      return valueOf(value->number);
    // A matrix that is computed is as exact as what it is computed from.
    ElementType type = isTunedType(value->type) ? value->type : ElementType::F32;
    for (uint32_t source : sources)
      if (shape.size() == 2 && isHalf(tensors[source].type))
        type = tensors[source].type;
    Value &derived = derivedWeights[{value->serial, shape}];
    if (!derived)
      derived = create((sources.empty() ? "constant" : tensors[sources[0]].name) + ".derived",
                       shape, cast(type, value), false);
    return derived;
  }

  Value valueOf(uint32_t index) {
    Value &value = values[index];
    const Tensor &tensor = tensors[index];
    if (!value && tensor.source != Tensor::Source::Weight)
      throw BadInput("it needs '{}' as a whole, which is neither a weight nor a row of a step",
                     tensor.name);
    if (!value)
      value = builder.weight(tensor.name, graph::typeOf(builder.getContext(), tensor.type),
                             tensor.shape);
    return value;
  }

  std::string claimName(const std::string &stem) {
    std::string name = stem;
    while (!names.try_emplace(name).second)
      name = fmt::format("{}~{}", stem, ++names[stem]);
    return name;
  }

  Value create(const std::string &stem, const Shape &shape, Expr body, bool hasRows) {
    std::string name = claimName(stem);
    for (uint32_t operand : tensorsOf(body))
      valueOf(operand);
    return graph::createGeneric(
        builder, tensors, tensors.define(name, shape, body),
        [&](uint32_t operand) { return valueOf(operand); }, hasRows);
  }

  Expr loadRows(Value activation, Expr column) {
    auto [entry, isNew] = tensorsOfRows.try_emplace(activation);
    if (isNew) {
      entry->second = tensors.add({"",
                                   Tensor::Source::Input,
                                   ElementType::F32,
                                   {graph::kFormulaRows, graph::widthOf(activation)}});
      values[entry->second] = activation;
    }
    return tensors.load(entry->second, {ownRow, column});
  }

  /// `body` is over loads of rows, the probe's row and `column`.
  Value createOverRows(const std::string &name, Expr body, Expr column, int64_t width) {
    body = probe.byPosition(body);
    if (!body)
      throw BadInput("one of its values ('{}') depends on the past's length or on the number of "
                     "rows, and not only on each token's position; if that starts at some length, "
                     "as a second rotary table does, a smaller --max-context may do",
                     name);
    Substitutions own = {{column, pool.axis(1, width)}};
    if (body.dependsOn(probe.position)) {
      positions = positions ? positions : builder.positions();
      own.emplace_back(probe.position,
                       cast(ElementType::I64, loadRows(positions, pool.integer(0))));
    }
    body = cast(ElementType::F32, substitute(body, own));
    return create(name, {graph::kFormulaRows, width}, body, true);
  }

  Value liftGenerically(Expr value, int64_t width) {
    std::pair key(value->serial, width);
    if (auto found = genericValues.find(key); found != genericValues.end())
      return found->second;
    Value result =
        createOverRows(probe.nameOf(value), overRows(value, width), probe.column(width), width);
    return genericValues[key] = result;
  }

  /// The same formula, with loads of rows in place of its data.
  Expr overRows(Expr value, Region &region) {
    if (!probe.isData(value))
      return value;
    if (auto found = region.done.find(value); found != region.done.end())
      return found->second;
    Expr result;
    bool isScattered =
        !region.scattered.empty() && llvm::any_of(tensorsOf(value), [&](uint32_t tensor) {
          return region.scattered.contains(tensor);
        });
    if (Value op = isScattered ? nullptr : tuned(value, region.width)) {
      result = loadRows(op, probe.column(region.width));
    } else if (value.is(Op::Load)) {
      result = loadWhole(value);
    } else {
      Exprs operands;
      for (Expr operand : value->operands)
        operands.push_back(overRows(operand, region));
      result = rebuild(value, std::move(operands));
    }
    return region.done[value] = result;
  }

  /// For a load that is no tuned op as it stands: all that the tensor has of a row becomes one.
  Expr loadWhole(Expr load) {
    const Tensor &tensor = probe.tensorOf(load);
    auto isOfRow = [&](Expr index) { return index.dependsOn(probe.row); };
    auto varies = [&](int64_t extent) { return probe.lengths.varies(extent); };
    size_t axis = std::ranges::find_if(load->operands, isOfRow) - load->operands.begin();
    if (tensor.source == Tensor::Source::Input || llvm::count_if(load->operands, isOfRow) != 1 ||
        (tensor.formula && (load[axis] != probe.row || tensor.shape[axis] != probe.rows)) ||
        llvm::count_if(tensor.shape, varies) > 1 ||
        (tensor.reduces() && varies(tensor.formula[0]->extent)))
      throw BadInput("'{}' is used other than row by row, or in causal attention",
                     probe.nameOf(load));
    Shape others = tensor.shape;
    others[axis] = 1;
    int64_t width = volumeOf(others);
    Exprs place = unflatten(probe.column(width), others);
    place[axis] = load[axis];
    Expr whole = tensors.load(load->number, place);
    place = load->operands;
    place[axis] = pool.integer(0);
    if (std::ranges::any_of(place, [&](Expr index) { return probe.isData(index); }))
      throw BadInput("'{}' is indexed by data", probe.nameOf(load));
    Value rows = tuned(widen(whole), width);
    if (!rows && !tensor.formula)
      throw BadInput("'{}' is indexed by data, and not as an embedding", tensor.name);
    return cast(load->type,
                loadRows(rows ? rows : liftReduction(whole, width), flatten(pool, place, others)));
  }

  Value liftReduction(Expr load, int64_t width) {
    std::pair key(load->serial, -width);
    if (auto found = genericValues.find(key); found != genericValues.end())
      return found->second;
    Expr reduction = probe.tensorOf(load).formula;
    int64_t terms = reduction[0]->extent;
    Expr index = pool.freshIndex(terms);
    // Over a whole row, its terms are a row's formula too, with its tuned parts.
    Expr along = width == 1 ? probe.column(terms) : index;
    Expr term =
        substitute(overRows(probe.flat(probe.termOf(load, along)), width == 1 ? terms : width),
                   {{along, index}});
    Value result = createOverRows(probe.nameOf(load),
                                  reduce(reduction->combiner, index, cast(ElementType::F32, term)),
                                  probe.column(width), width);
    return genericValues[key] = result;
  }

  graph::GraphBuilder builder;
  Probe &probe;
  Pool &pool;
  TensorGraph &tensors;
  Caches &caches;
  RotaryMatcher &rotary;
  /// The first axis of a generic op.
  Expr ownRow;
  Value positions;
  bool hasAttention = false;
  // By a formula's serial and its width. A null value matches no tuned op.
  std::map<std::pair<uint32_t, int64_t>, Value> tunedValues;
  std::map<std::pair<uint32_t, int64_t>, Value> genericValues;
  std::map<std::pair<uint32_t, Shape>, Value> derivedWeights;
  std::map<uint32_t, Value> values;
  llvm::DenseMap<Value, uint32_t> tensorsOfRows;
  /// Each with the copies of it that have been tried.
  std::map<std::string, int> names;
};

} // namespace

mlir::OwningOpRef<mlir::ModuleOp> liftDecoder(mlir::MLIRContext &context, Probe &probe,
                                              Caches &caches, RotaryMatcher &rotary) {
  return Lifting(context, probe, caches, rotary).run();
}

} // namespace mpk::decoder
