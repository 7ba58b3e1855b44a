#include "runtime/tasks/Attention.h"

#include "runtime/tasks/Kinds.h"
#include "support/Arithmetic.h"

#include <algorithm>

namespace mpk {
namespace {

/// The one operator of `kind` that has `buffer` as its partials.
const Operator &partnerOf(CheckedOperator::Subject subject, uint32_t buffer,
                          std::string_view kind) {
  std::set<const Operator *> partners;
  for (uint32_t user : subject.users[buffer])
    if (const Operator &other = subject.plan.operators[user];
        other.kind == kind && other.operand("partials") == buffer)
      partners.insert(&other);
  if (partners.size() != 1)
    throw BadInput("its partials must belong to one {} operator, found {}", kind, partners.size());
  return **partners.begin();
}

struct AttentionArguments : Arguments {
  using Arguments::Arguments;
  Operand query = required("query", kRows);
  Operand key = required("key", kRows);
  Operand value = required("value", kRows);
  Operand queryNorm = optional("query_norm", kWeight);
  Operand keyNorm = optional("key_norm", kWeight);
  Operand rotary = optional("rotary", kRotaryTable);
  Operand keyCache = required("key_cache", kCache);
  Operand valueCache = required("value_cache", kCache);
  Operand partials = optional("partials", kRows);
  Operand output = required("output", kRealRows);
  float scale = required("scale", kReal);
  OptionalParameter<float> normEpsilon = optional("epsilon", kReal);
  bool hasUnitOffset = flag("unit_offset");
  int64_t window = optional("window", between(1, 1 << 24)).value_or(0);
  OptionalParameter<float> cap = optional("cap", kReal);
  int64_t tilePositions = required("tile", powerOfTwo(16, 256));
  int64_t runPositions = required("run", between(16, 1 << 24));
  int64_t splits = required("splits", between(1, kMaxSplits));
  int64_t blockQueries = required("queries", powerOfTwo(8, 64));
};

class Attention : public CheckedOperatorOf<AttentionArguments> {
public:
  static constexpr PlanKinds kPlanKinds = PlanKinds::Decode;

  explicit Attention(Subject subject) : CheckedOperatorOf(subject) {
    if (splits == 1)
      refuse(partials);
    else if (!partials)
      throw BadInput("the operand 'partials' is missing");
    if (layout.runPositions % layout.tilePositions != 0)
      throw BadInput("'run' must be a multiple of 'tile', found {}", layout.runPositions);
    checkCaches(subject.users);
    for (const Operand &rows : {query, output})
      expectShape(rows, {allRows().end, heads * layout.group * layout.headSize});
    for (const Operand &rows : {key, value})
      expectShape(rows, {allRows().end, heads * layout.headSize});
    for (const Operand &norm : {queryNorm, keyNorm})
      expectShape(norm, {layout.headSize});
    if (window != 0 && layout.splits > divideUp(window, layout.runPositions))
      throw BadInput("'splits' must be at most {}, the runs in a window, found {}",
                     divideUp(window, layout.runPositions), layout.splits);
    checkRotary(rotary, layout.headSize, program.options.maxContext);
    expectShape(partials, {allRows().end, heads * layout.splits * layout.partialWidth()});
    if (partials &&
        partnerOf(subject, partials.index, "attention_merge").operand("output") != output.index)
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
             {"Cap", cap ? typeOfActivation("soft_cap", cap) : typeOfActivation({}, cap)},
             {"kHeadSize", layout.headSize},
             {"kRotatedDimensions", rotary ? 2 * rotary->rotary.pairs() : layout.headSize},
             {"kShortPositions", rotary ? rotary->rotary.shortPositions : 0},
             {"kWindow", window},
             {"kCacheGroup", keyCache->cacheGroup},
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
  /// Those of a split that lie before `end`.
  int64_t positionsBefore(int64_t end, int64_t split) const {
    int64_t cycle = layout.splits * layout.runPositions;
    return end / cycle * layout.runPositions +
           std::clamp<int64_t>(end % cycle - split * layout.runPositions, 0, layout.runPositions);
  }

  /// Regions name a cache's positions by split, which holds only within one operator.
  void checkCaches(const BufferUsers &users) const {
    checkCachePair(keyCache, valueCache);
    for (const Operand &cache : {keyCache, valueCache})
      if (size_t uses = users[cache.index].size(); uses != 1)
        throw BadInput("'{}' must be a cache of its own, found one with {} uses", cache.role, uses);
  }

  int64_t heads = keyCache->rows();
  AttentionLayout layout{.cacheBytes = uint32_t(bytesOf(keyCache->type)),
                         .headSize = uint32_t(keyCache->columns()),
                         .group = uint32_t(divideUp(query->columns(), heads * keyCache->columns())),
                         .tilePositions = uint32_t(tilePositions),
                         .runPositions = uint32_t(runPositions),
                         .splits = uint32_t(splits),
                         .blockQueries = uint32_t(blockQueries)};
  float epsilon = neededIf(queryNorm || keyNorm, normEpsilon);
};

/// It has no parameters, so that it cannot disagree with the attention that it finishes.
struct AttentionMergeArguments : Arguments {
  using Arguments::Arguments;
  Operand partials = required("partials", kRows);
  Operand output = required("output", kRealRows);
};

class AttentionMerge : public CheckedOperatorOf<AttentionMergeArguments> {
public:
  static constexpr PlanKinds kPlanKinds = PlanKinds::Decode;

  explicit AttentionMerge(Subject subject) : CheckedOperatorOf(subject) {
    auto attention =
        create({program, plan, partnerOf(subject, partials.index, "attention"), subject.users});
    layout = static_cast<const Attention &>(*attention).getLayout();
  }

  Tile extent() const override {
    return {{{0, output->columns() / (layout.group * layout.headSize)}, allRows()}};
  }
  bool takesOneIndex(int axis) const override { return axis == 0; }
  std::optional<int> rowAxis() const override { return 1; }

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
  AttentionLayout layout{};
};

} // namespace

void checkCachePair(const Operand &keys, const Operand &values) {
  constexpr int64_t kLargestHead = 256;
  if (keys->columns() % 2 != 0 || keys->columns() > kLargestHead)
    throw BadInput("the head size must be even and at most {}, found {}", kLargestHead,
                   keys->columns());
  for (const Operand &cache : {keys, values}) {
    CheckedOperator::expectType(cache, keys->type);
    CheckedOperator::expectShape(cache, {keys->rows(), keys->columns()});
  }
  if (values->cacheGroup != keys->cacheGroup)
    throw BadInput("'value_cache' must be in group {}, as 'key_cache' is, found {}",
                   keys->cacheGroup, values->cacheGroup);
}

void checkRotary(const Operand &table, int64_t headSize, int64_t positions) {
  if (!table)
    return;
  CheckedOperator::expectShape(table, {table->rotary.rowsFor(positions), headSize});
  if (table->rotary.pairs() < 1 || table->rotary.pairs() > headSize / 2)
    throw BadInput("'rotary' must have 1 to {} frequencies, found {}", headSize / 2,
                   table->rotary.pairs());
}

int64_t seenPositions(const Operator &attention, int64_t length) {
  auto window = attention.parameters.find("window");
  return window == attention.parameters.end() ? length
                                              : std::min(length, std::get<int64_t>(window->second));
}

std::vector<int64_t> cacheWindowsOf(const Program &program) {
  size_t groups = 1;
  for (const Buffer &buffer : program.buffers)
    groups = std::max<size_t>(groups, buffer.cacheGroup + 1);
  std::vector<int64_t> windows(groups);
  for (const Plan &plan : program.plans)
    for (const Operator &op : plan.operators)
      for (const auto &[role, index] : op.operands)
        if (const Buffer &buffer = program.buffers[index];
            buffer.kind == BufferKind::Cache && op.kind != "append")
          windows[buffer.cacheGroup] =
              std::max(windows[buffer.cacheGroup], seenPositions(op, INT64_MAX));
  std::ranges::replace(windows, INT64_MAX, 0);
  return windows;
}

int64_t pagesOfWindow(const Program &program, int64_t window) {
  // A window may start with the last position of a page.
  return divideUp(window - 1, program.options.pageSize) + 1;
}

void addAttentionKinds(TaskKinds &kinds) {
  kinds.add<Attention>("attention");
  kinds.add<AttentionMerge>("attention_merge");
}

} // namespace mpk
