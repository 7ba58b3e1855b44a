#include "runtime/tasks/Attention.h"

#include "runtime/device/tasks/Operands.h"
#include "runtime/support/Arithmetic.h"
#include "runtime/tasks/Kinds.h"

#include <algorithm>

namespace mpk {
namespace {

constexpr int64_t kLargestHead = 256;

/// The one operator of `kind` that has `buffer` as its partials.
const Operator &partnerOf(const Program &program, uint32_t buffer, std::string_view kind) {
  auto isPartner = [&](const Operator &other) {
    return other.kind == kind && other.operand("partials") == buffer;
  };
  if (auto count = std::ranges::count_if(program.operators, isPartner); count != 1)
    throw BadInput("its partials must belong to one {} operator, found {}", kind, count);
  return *std::ranges::find_if(program.operators, isPartner);
}

class Attention : public Operation, device::AttentionOperands {
public:
  explicit Attention(Subject subject) : Operation(subject) {
    if (layout.headSize % 2 != 0 || layout.headSize > kLargestHead)
      throw BadInput("the head size must be even and at most {}, found {}", kLargestHead,
                     layout.headSize);
    if (layout.runPositions % layout.tilePositions != 0)
      throw BadInput("'run' must be a multiple of 'tile', found {}", layout.runPositions);
    checkCaches();
    for (const Operand &rows : {query, output})
      expectShape(rows, {allRows().end, heads * layout.group * layout.headSize});
    for (const Operand &rows : {key, value})
      expectShape(rows, {allRows().end, heads * layout.headSize});
    for (const Operand &norm : {queryNorm, keyNorm})
      expectShape(norm, {layout.headSize});
    if (window != 0 && layout.splits > divideUp(window, layout.runPositions))
      throw BadInput("'splits' must be at most {}, the runs in a window, found {}",
                     divideUp(window, layout.runPositions), layout.splits);
    if (rotary)
      checkRotary();
    expectShape(partials, {allRows().end, heads * layout.splits * layout.partialWidth()});
    if (partials &&
        partnerOf(program, partials.index, "attention_merge").operand("output") != output.index)
      throw BadInput("its merge must have the same output");
  }

  Tile extent() const override { return {{{0, heads}, {0, layout.splits}}}; }
  bool takesOneIndex(int /*axis*/) const override { return true; }

  std::vector<Access> accesses(const Tile &tile) const override {
    auto [head, split] = tile;
    Range queries = head * (layout.group * layout.headSize);
    AccessList list;
    list.read(query, allRows(), queries);
    for (const Operand &rows : {key, value})
      list.read(rows, allRows(), head * layout.headSize);
    for (const Operand &table : {queryNorm, keyNorm, rotary})
      list.read(table);
    for (const Operand &cache : {keyCache, valueCache}) {
      list.read(cache, head, split);
      list.write(cache, head, split);
    }
    int64_t first = head.begin * layout.splits;
    list.write(partials, allRows(),
               Range{first + split.begin, first + split.end} * layout.partialWidth());
    if (split.begin == 0)
      list.write(output, allRows(), queries);
    return list;
  }

  /// One threshold for all later splits, so that a step takes one of only two forms.
  int64_t activeFrom(const Tile &tile) const override {
    return tile[1].begin == 0 ? 0 : layout.runPositions;
  }

  int64_t streamedBytes(const Tile &tile, int64_t position) const override {
    int64_t start = position + 1 - seenPositions(op, position + 1);
    int64_t positions =
        positionsBefore(position + 1, tile[1].begin) - positionsBefore(start, tile[1].begin);
    return 2 * positions * keyCache->rowBytes();
  }

  int64_t cacheColumn(int64_t position) const override {
    return position / layout.runPositions % layout.splits;
  }

  int64_t sharedBytes() const override { return layout.sharedBytes(); }

  Specialisation specialise() const override {
    return {"Attention.cuh",
            "AttentionTask",
            {{"Cache", typeOf(keyCache)},
             {"QueryNorm", typeOfGain(queryNorm, hasUnitOffset)},
             {"KeyNorm", typeOfGain(keyNorm, hasUnitOffset)},
             {"Rotary", typeOf(rotary)},
             {"Output", typeOf(output)},
             {"Cap", cap},
             {"kHeadSize", layout.headSize},
             {"kTurnedDimensions", rotary ? 2 * rotary->turnedPairs() : layout.headSize},
             {"kShortPositions", rotary ? rotary->shortPositions : 0},
             {"kWindow", window},
             {"kGroup", layout.group},
             {"kSplits", layout.splits},
             {"kTilePositions", layout.tilePositions},
             {"kRunPositions", layout.runPositions},
             {"kBlockQueries", layout.blockQueries},
             {"kPageSize", program.options.pageSize},
             {"kPrecise", program.options.precise},
             {"kScale", scale},
             {"kEpsilon", epsilon}}};
  }

  const AttentionLayout &getLayout() const { return layout; }

private:
  void checkRotary() const {
    expectType(rotary, ElementType::F32);
    expectShape(rotary, {rotary->shortPositions + program.options.maxContext, layout.headSize});
    if (rotary->turnedPairs() < 1 || rotary->turnedPairs() > layout.headSize / 2)
      throw BadInput("'rotary' must have 1 to {} frequencies, found {}", layout.headSize / 2,
                     rotary->turnedPairs());
  }

  /// Those of a split that lie before `end`.
  int64_t positionsBefore(int64_t end, int64_t split) const {
    int64_t cycle = layout.splits * layout.runPositions;
    return end / cycle * layout.runPositions +
           std::clamp<int64_t>(end % cycle - split * layout.runPositions, 0, layout.runPositions);
  }

  /// Regions name a cache's positions by split, which holds only within one operator.
  void checkCaches() const {
    if (keyCache->type == ElementType::I32)
      expectType(keyCache, ElementType::F32);
    for (const Operand &cache : {keyCache, valueCache}) {
      expectType(cache, keyCache->type);
      expectShape(cache, {heads, layout.headSize});
      int64_t uses = 0;
      for (const Operator &other : program.operators)
        uses += std::ranges::count(other.operands, cache.index,
                                   &std::pair<std::string, uint32_t>::second);
      if (uses != 1)
        throw BadInput("'{}' must be a cache of its own, found one with {} uses", cache.role, uses);
    }
  }

  Operand query = takeRows(kQuery, "query");
  Operand key = takeRows(kKey, "key");
  Operand value = takeRows(kValue, "value");
  Operand queryNorm = takeWeight(kQueryNorm, "query_norm", Need::Optional);
  Operand keyNorm = takeWeight(kKeyNorm, "key_norm", Need::Optional);
  Operand rotary = take(kRotary, "rotary", Need::Optional, {BufferKind::Rotary});
  Operand keyCache = take(kKeyCache, "key_cache", Need::Required, {BufferKind::Cache});
  Operand valueCache = take(kValueCache, "value_cache", Need::Required, {BufferKind::Cache});
  Operand output = takeNarrowableRows(kOutput, "output");
  int64_t heads = keyCache->rows();
  AttentionLayout layout{.cache = keyCache->type,
                         .headSize = keyCache->columns(),
                         .group = divideUp(query->columns(), heads * keyCache->columns()),
                         .tilePositions = takePowerOfTwo("tile", 16, 256),
                         .runPositions = takeInteger("run", 16, 1 << 24),
                         .splits = takeInteger("splits", 1, kMaxSplits),
                         .blockQueries = takePowerOfTwo("queries", 8, 64)};
  Operand partials = layout.splits > 1 ? takeRows(kPartials, "partials") : Operand();
  float scale = takeReal("scale");
  float epsilon = queryNorm || keyNorm ? takeReal("epsilon") : 0;
  bool hasUnitOffset = takeFlag("unit_offset");
  int64_t window = op.parameters.contains("window") ? takeInteger("window", 1, 1 << 24) : 0;
  Specialisation::TypeName cap =
      op.parameters.contains("cap") ? takeSoftCap() : Specialisation::TypeName{"Identity"};
};

/// It has no parameters, so that it cannot disagree with the attention that it finishes.
class AttentionMerge : public Operation, device::AttentionMergeOperands {
public:
  explicit AttentionMerge(Subject subject) : Operation(subject) {}

  Tile extent() const override {
    return {{{0, output->columns() / (layout.group * layout.headSize)}, allRows()}};
  }
  bool takesOneIndex(int axis) const override { return axis == 0; }

  std::vector<Access> accesses(const Tile &tile) const override {
    AccessList list;
    list.read(partials, tile[1], tile[0] * (layout.splits * layout.partialWidth()));
    list.write(output, tile[1], tile[0] * (layout.group * layout.headSize));
    return list;
  }

  int64_t activeFrom(const Tile & /*tile*/) const override { return layout.runPositions; }

  Specialisation specialise() const override {
    return {"AttentionMerge.cuh",
            "AttentionMergeTask",
            {{"Output", typeOf(output)},
             {"kHeadSize", layout.headSize},
             {"kGroup", layout.group},
             {"kSplits", layout.splits},
             {"kRunPositions", layout.runPositions}}};
  }

private:
  Operand partials = takeRows(kPartials, "partials");
  Operand output = takeNarrowableRows(kOutput, "output");
  AttentionLayout layout =
      Attention({program, partnerOf(program, partials.index, "attention")}).getLayout();
};

} // namespace

int64_t AttentionLayout::sharedBytes() const {
  int64_t headPitch = roundUp(headSize, 16) * bytesOf(cache) + 16;
  int64_t scorePitch = tilePositions * 4 + 16;
  constexpr int64_t kSoftmaxBytes = 12;
  return 2 * tilePositions * headPitch + blockQueries * (headPitch + scorePitch + kSoftmaxBytes);
}

int64_t seenPositions(const Operator &attention, int64_t length) {
  auto window = attention.parameters.find("window");
  return window == attention.parameters.end() ? length
                                              : std::min(length, std::get<int64_t>(window->second));
}

std::unique_ptr<Operation> makeAttention(Operation::Subject subject) {
  return std::make_unique<Attention>(subject);
}

std::unique_ptr<Operation> makeAttentionMerge(Operation::Subject subject) {
  return std::make_unique<AttentionMerge>(subject);
}

} // namespace mpk
