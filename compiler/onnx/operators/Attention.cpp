// Attention and rotary, as plain formulas. A decoder's are recognised in those, like any other's.

#include "compiler/onnx/Operators.h"

#include <cmath>

namespace mpk::onnx {
namespace {

using namespace formula;
using enum ElementType;

// Heads are [batch, heads, positions, head size], and scores [batch, heads, queries, keys].
enum : size_t { kBatch, kHead, kPosition, kLast };

/// From [batch, positions, width], starting at `firstColumn`.
Value splitHeads(Builder &builder, const Value &x, int64_t heads, int64_t size,
                 int64_t firstColumn = 0) {
  return builder.compute(x.type, {x.shape[0], heads, x.shape[1], size}, [&](const Exprs &i) {
    return x({i[kBatch], i[kPosition], i[kHead] * size + i[kLast] + firstColumn});
  });
}

int64_t headSizeOf(const Value &x, int64_t heads) {
  x.builder->lengths.expectFixed({x.shape.back()});
  if (heads < 1 || x.shape.back() % heads != 0)
    throw BadInput("a width of {} is not {} whole heads", x.shape.back(), heads);
  return x.shape.back() / heads;
}

Value asHeads(Builder &builder, const Value &x, int64_t heads) {
  return x.rank() == 4 ? x : splitHeads(builder, x, heads, headSizeOf(x, heads));
}

Value mergeHeads(Builder &builder, const Value &x) {
  return builder.reshape(transpose(builder, x, {kBatch, kPosition, kHead, kLast}),
                         {x.shape[kBatch], x.shape[kPosition], x.shape[kHead] * x.shape[kLast]});
}

/// Its stages are members, since an operator may have any of them as an output.
class Attention {
public:
  Attention(Builder &builder, const Value &query, const Value &key, Value value, double scale)
      : builder(builder), values(std::move(value)) {
    if (key.shape[kBatch] != query.shape[kBatch] || key.shape[kLast] != query.shape[kLast] ||
        key.shape[kHead] == 0 || query.shape[kHead] % key.shape[kHead] != 0 ||
        part(key.shape, 0, kLast) != part(values.shape, 0, kLast) || key.type != query.type)
      throw BadInput("the heads of the query {}, the key {} and the value {} do not fit",
                     describe(query.shape), describe(key.shape), describe(values.shape));
    builder.lengths.expectFixed({query.shape[kHead], query.shape[kLast]});
    group = query.shape[kHead] / key.shape[kHead];
    scores = builder.compute(
        query.type, with(query.shape, kLast, key.shape[kPosition]), [&](const Exprs &i) {
          return builder.sum(query.shape[kLast], [&](Expr d) {
            return query(with(i, kLast, d)) * key({i[kBatch], i[kHead] / group, i[kLast], d});
          }) * (scale != 0 ? scale : 1 / std::sqrt(double(query.shape[kLast])));
        });
  }

  void adjust(const std::function<Expr(const Exprs &, Expr score)> &change) {
    scores = builder.compute(scores.type, scores.shape,
                             [&](const Exprs &i) { return change(i, scores(i)); });
  }

  void cap(double bound) {
    if (bound > 0)
      adjust([&](const Exprs &, Expr score) { return call(Op::Tanh, score / bound) * bound; });
  }

  void addBias(const Value &bias) {
    expectBroadcastable("a bias", bias, scores.shape);
    adjust([&](const Exprs &i, Expr score) { return score + cast(score->type, bias(i)); });
  }

  void allowOnly(const std::function<Expr(const Exprs &)> &isAllowed) {
    adjust([&](const Exprs &i, Expr score) { return select(isAllowed(i), score, -HUGE_VAL); });
  }

  /// The scores become the probabilities.
  Value finish() {
    int64_t keys = scores.shape[kLast];
    adjust([&](const Exprs &i, Expr) {
      return softmax(
          builder, keys, i[kLast], [&](Expr k) { return scores(with(i, kLast, k)); }, true);
    });
    return builder.compute(
        scores.type, with(scores.shape, kLast, values.shape[kLast]), [&](const Exprs &i) {
          return builder.sum(keys, [&](Expr k) {
            Expr weight = scores(with(i, kLast, k));
            return weight * cast(weight->type, values({i[kBatch], i[kHead] / group, k, i[kLast]}));
          });
        });
  }

  Value scores;

private:
  Builder &builder;
  Value values;
  int64_t group;
};

Value afterPast(Call &call, size_t past, const Value &heads) {
  if (!call.has(past))
    return heads;
  call.input(past, 4, 4);
  return concatenate(call.builder, {call.inputLike(past, heads), heads}, kPosition);
}

/// A mask may be shorter than the keys, and then leaves the rest out.
void applyMask(Attention &attention, const Value &mask) {
  int64_t length = mask.shape.back();
  int64_t keys = attention.scores.shape[kLast];
  expectBroadcastable("a mask", mask, with(attention.scores.shape, kLast, std::min(length, keys)));
  attention.adjust([&](const Exprs &i, Expr score) {
    Expr masked =
        mask.type == Bool ? select(mask(i), score, -HUGE_VAL) : score + cast(score->type, mask(i));
    return select(below(i[kLast], mask.builder->lengths.formulaOf(length)), masked, -HUGE_VAL);
  });
}

void standardAttention(Call &call) {
  call.ignore({"softmax_precision"});
  Builder &builder = call.builder;
  Value given = call.realInput(0, 3, 4);
  int64_t kvHeads = call.integer("kv_num_heads", 0);
  Value query = asHeads(builder, given, call.integer("q_num_heads", 0));
  Value newKeys = asHeads(builder, call.realInput(1, 3, 4), kvHeads);
  Value keys = afterPast(call, 4, newKeys);
  Value values = afterPast(call, 5, asHeads(builder, call.realInput(2, 3, 4), kvHeads));
  Attention attention(builder, query, keys, values, call.real("scale", 0));
  std::vector<Value> stages = {attention.scores};
  attention.cap(call.real("softcap", 0));
  stages.push_back(attention.scores);
  if (call.has(3))
    applyMask(attention, call.input(3, 1, 4));
  if (call.has(6))
    expectShape("lengths", call.input(6), {query.shape[kBatch]});
  bool isCausal = call.flag("is_causal");
  int64_t behind = call.integer("left_window_size", -1),
          ahead = call.integer("right_window_size", -1);
  attention.allowOnly([&](const Exprs &i) {
    Expr length = call.has(6) ? call.input(6)({i[kBatch]}) : call.extentOf(keys, kPosition);
    Expr distance =
        i[kPosition] + length - call.extentOf(call.has(6) ? query : newKeys, kPosition) - i[kLast];
    return below(i[kLast], length) & (atMost(0, distance) | int(!isCausal)) &
           (atMost(distance, behind) | int(behind < 0)) &
           (atMost(-distance, ahead) | int(ahead < 0));
  });
  stages.push_back(attention.scores);
  Value result = attention.finish();
  stages.push_back(attention.scores);
  call.give(0, given.rank() == 3 ? mergeHeads(builder, result) : result);
  call.give(1, keys);
  call.give(2, values);
  call.give(3, stages[axisOf(call.integer("qk_matmul_output_mode", 0), std::ssize(stages))]);
}

void multiHeadAttention(Call &call) {
  Builder &builder = call.builder;
  int64_t heads = call.count("num_heads");
  std::vector<Value> parts;
  int64_t column = 0;
  for (size_t n : {0, 1, 2}) {
    Value x = call.realInput(n, 3, n == 0 ? 3 : 4);
    if (call.has(3) && x.rank() == 3)
      x = builder.compute(x.type, x.shape, [&](const Exprs &i) {
        return x(i) + call.inputLike(3, x)({i[2] + column});
      });
    parts.push_back(asHeads(builder, x, heads));
    column += heads * parts[n].shape[kLast];
  }
  if (call.has(3))
    expectShape("a bias", call.input(3), {column});
  Value keys = afterPast(call, 6, parts[1]);
  Value values = afterPast(call, 7, parts[2]);
  Attention attention(builder, parts[0], keys, values, call.real("scale", 0));
  if (call.has(5))
    attention.addBias(call.realInput(5));
  double filter = call.real("mask_filter_value", -10000);
  if (call.has(4)) {
    Value mask = call.input(4, 1, 3);
    const Shape &all = attention.scores.shape;
    expectShape("a key_padding_mask", mask,
                joined({all[kBatch]}, part(all, all.size() + 1 - mask.rank())));
    attention.adjust([&](const Exprs &i, Expr score) {
      Expr entry = cast(I64, mask(joined({i[kBatch]}, part(i, i.size() + 1 - mask.rank()))));
      return select(mask.rank() == 1 ? below(i[kLast], entry) : below(0, entry), score,
                    score + filter);
    });
  }
  if (int64_t rows = parts[0].shape[kPosition]; call.flag("unidirectional") && rows > 1) {
    if (parts[1].shape[kPosition] != rows)
      throw BadInput("unidirectional needs as many new keys as queries, found {} and {}",
                     parts[1].shape[kPosition], rows);
    Expr past = call.extentOf(keys, kPosition) - call.extentOf(parts[0], kPosition);
    attention.allowOnly([&](const Exprs &i) { return atMost(i[kLast], i[kPosition] + past); });
  }
  call.give(0, mergeHeads(builder, attention.finish()));
  call.give(1, keys);
  call.give(2, values);
}

struct Rotation {
  Value cosines;
  Value sines;
  bool interleaves;
  /// The tables' leading indices for a batch and a position.
  std::function<Exprs(Expr batch, Expr position)> rowOf;

  /// Rotates the first `rotated` dimensions of each head.
  Value apply(Builder &builder, const Value &x, int64_t rotated) const {
    int64_t pairs = rotated / 2;
    builder.lengths.expectFixed({x.shape[kLast], cosines.shape.back()});
    expectShape("sines", sines, cosines.shape);
    if (rotated < 2 || rotated % 2 != 0 || rotated > x.shape[kLast] || cosines.shape.back() < pairs)
      throw BadInput("cannot rotate {} of {} dimensions with tables of {}", rotated, x.shape[kLast],
                     describe(cosines.shape));
    return builder.compute(x.type, x.shape, [&](const Exprs &i) {
      Expr d = i[kLast];
      Exprs angle = joined(rowOf(i[kBatch], i[kPosition]), {interleaves ? d / 2 : d % pairs});
      int64_t apart = interleaves ? 1 : pairs;
      Expr partner = select(interleaves ? equals(d % 2, 0) : below(d, pairs),
                            -x(with(i, kLast, d + apart)), x(with(i, kLast, d - apart)));
      ElementType type = partner->type;
      return select(below(d, rotated),
                    x(i) * cast(type, cosines(angle)) + partner * cast(type, sines(angle)), x(i));
    });
  }
};

void rotaryEmbedding(Call &call, bool isMicrosofts) {
  Value given = call.realInput(0, 3, 4);
  size_t positions = isMicrosofts ? 1 : 3;
  int64_t tableRank = call.has(positions) ? 2 : 3;
  Rotation rotation{call.realInput(isMicrosofts ? 2 : 1, tableRank, tableRank),
                    call.realInput(isMicrosofts ? 3 : 2),
                    call.flag("interleaved"),
                    {}};
  int64_t heads = call.integer("num_heads", 0);
  int64_t rotated = call.integer("rotary_embedding_dim", 0);
  if (isMicrosofts) {
    call.ignore({"scale"});
    call.expectDefault("is_packed_batching", 0);
    if (heads == 0)
      heads = given.shape.back() / std::max<int64_t>(2 * rotation.cosines.shape.back(), 1);
  }
  Value x = asHeads(call.builder, given, heads);
  Shape rows = {x.shape[kBatch], x.shape[kPosition]};
  // onnxruntime's also takes one number: the first position.
  bool isFirstOnly =
      isMicrosofts && call.input(positions).volume() == 1 && call.input(positions).rank() < 2;
  if (call.has(positions))
    expectBroadcastable("positions", call.input(positions), rows);
  else
    expectBroadcastable("cosines", rotation.cosines, joined(rows, {rotation.cosines.shape.back()}));
  rotation.rowOf = [&](Expr batch, Expr position) {
    if (!call.has(positions))
      return Exprs{batch, position};
    Expr index = cast(I64, call.input(positions)({batch, position}));
    return Exprs{indexInto(rotation.cosines, 0, isFirstOnly ? index + position : index)};
  };
  Value result = rotation.apply(call.builder, x, rotated != 0 ? rotated : x.shape[kLast]);
  call.give(0, given.rank() == 3 ? mergeHeads(call.builder, result) : result);
}

/// Each sequence has its own length, and the new keys follow its last.
void groupQueryAttention(Call &call) {
  Builder &builder = call.builder;
  for (const char *attribute : {"qk_output", "sliding_window_cache"})
    call.expectDefault(attribute, 0);
  call.expectDefault("causal", 1);
  if (call.integer("smooth_softmax", 0) > 0)
    throw BadInput("smooth_softmax is not supported");
  int64_t heads = call.count("num_heads"), kvHeads = call.count("kv_num_heads");
  Value given = call.realInput(0, 3, 3);
  int64_t size = headSizeOf(given, call.has(1) ? heads : heads + 2 * kvHeads);
  int64_t batch = given.shape[0], rows = given.shape[1];
  auto newHeads = [&](size_t n) {
    if (!call.has(1))
      return splitHeads(builder, given, kvHeads, size, (heads + int64_t(n - 1) * kvHeads) * size);
    expectShape("a key or a value", call.inputLike(n, given), {batch, rows, kvHeads * size});
    return splitHeads(builder, call.input(n), kvHeads, size);
  };
  Value query = splitHeads(builder, given, heads, size), key = newHeads(1);
  Value lastPositions = builder.reshape(call.input(5), {batch});
  call.scalar(6);
  int64_t total = call.extents(6)[0];
  if (total < rows)
    throw BadInput("the total length {} is below the {} new positions", total, rows);
  Lengths &lengths = builder.lengths;
  Expr rowCount = lengths.formulaOf(rows);
  auto pastOf = [&](Expr b) {
    return select(equals(lengths.formulaOf(total), rowCount), 0,
                  cast(I64, lastPositions({b})) + (1 - rowCount));
  };

  bool interleaves = call.flag("rotary_interleaved");
  if (call.has(9))
    expectBroadcastable("positions", call.input(9), {batch, rows});
  if (call.flag("do_rotary")) {
    Rotation rotation{
        call.realInput(7, 2, 2), call.realInput(8), interleaves, [&](Expr b, Expr row) {
          return Exprs{
              indexInto(call.input(7), 0, call.has(9) ? call.input(9)({b, row}) : pastOf(b) + row)};
        }};
    query = rotation.apply(builder, query, 2 * rotation.cosines.shape[1]);
    key = rotation.apply(builder, key, 2 * rotation.cosines.shape[1]);
  } else if (call.has(7) && call.has(8)) {
    call.input(7);
    call.input(8);
  }

  auto append = [&](size_t index, const Value &added) {
    std::optional<Value> past =
        call.has(index) ? std::optional(call.input(index, 4, 4)) : std::nullopt;
    int64_t held = past ? past->shape[kPosition] : 0;
    if (past)
      expectShape("a past", call.inputLike(index, added), with(added.shape, kPosition, held));
    int64_t kept = builder.extentFor(greater(lengths.formulaOf(total), lengths.formulaOf(held)));
    return builder.compute(added.type, with(added.shape, kPosition, kept), [&](const Exprs &i) {
      Expr row = i[kPosition] - pastOf(i[kBatch]);
      Expr fresh = select(below(row, rowCount), added(with(i, kPosition, row)), 0);
      return past ? select(below(row, 0), (*past)(i), fresh) : fresh;
    });
  };
  Value keys = append(3, key), values = append(4, newHeads(2));
  Attention attention(builder, query, keys, values, call.real("scale", 0));
  attention.cap(call.real("softcap", 0));
  if (call.has(10))
    attention.addBias(call.realInput(10));
  int64_t window = call.integer("local_window_size", -1);
  attention.allowOnly([&](const Exprs &i) {
    Expr distance = pastOf(i[kBatch]) + i[kPosition] - i[kLast];
    return atMost(0, distance) & atMost(i[kLast], cast(I64, lastPositions({i[kBatch]}))) &
           (below(distance, window) | int(window < 0));
  });
  call.give(0, mergeHeads(builder, attention.finish()));
  call.give(1, keys);
  call.give(2, values);
}

} // namespace

Operators attentionOperators() {
  std::string microsoft(kMicrosoft);
  return {{"Attention", standardAttention},
          {"RotaryEmbedding", [](Call &call) { rotaryEmbedding(call, false); }},
          {microsoft + "RotaryEmbedding", [](Call &call) { rotaryEmbedding(call, true); }},
          {microsoft + "MultiHeadAttention", multiHeadAttention},
          {microsoft + "GroupQueryAttention", groupQueryAttention}};
}

} // namespace mpk::onnx
