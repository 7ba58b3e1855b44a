// A prompt's attention, and the task before it that fills the cache. In their regions, a cache's
// first column stands for all its positions.

#include "runtime/device/tasks/PromptAttentionLayout.h"
#include "runtime/tasks/Attention.h"
#include "runtime/tasks/Kinds.h"
#include "runtime/tasks/Team.h"
#include "support/Arithmetic.h"

namespace mpk {
namespace {

using device::PromptAttentionLayout;

void addCaches(std::vector<Access> &accesses, const Operand &keys, const Operand &values,
               bool writes) {
  for (const Operand &cache : {keys, values})
    accesses.push_back({cache.index, {0, cache->rows()}, {0, 1}, writes});
}

struct AppendArguments : TeamArguments {
  using TeamArguments::TeamArguments;
  Operand query = required("query", kRows);
  Operand key = required("key", kRows);
  Operand value = required("value", kRows);
  Operand queryNorm = optional("query_norm", kWeight);
  Operand keyNorm = optional("key_norm", kWeight);
  Operand rotary = optional("rotary", kRotaryTable);
  Operand keyCache = required("key_cache", kCache);
  Operand valueCache = required("value_cache", kCache);
  Operand output = required("output", kRealRows);
  OptionalParameter<float> normEpsilon = optional("epsilon", kReal);
  bool hasUnitOffset = flag("unit_offset");
};

class Append : public TeamOperatorOf<AppendArguments> {
public:
  explicit Append(Subject subject) : TeamOperatorOf(subject) {
    checkCachePair(keyCache, valueCache);
    checkRotary(rotary, headSize, program.options.maxContext);
    expectShape(query, {allRows().end, queryHeads * headSize});
    for (const Operand &rows : {key, value})
      expectShape(rows, {allRows().end, keyCache->rows() * headSize});
    for (const Operand &norm : {queryNorm, keyNorm})
      expectShape(norm, {headSize});
    expectShape(output, {allRows().end, queryHeads * PromptAttentionLayout::queryPitch(headSize)});
    expectType(output, keyCache->type);
  }

  std::vector<Access> accesses(const Tile & /*tile*/) const override {
    std::vector<Access> all = accessesOf({query, key, value, queryNorm, keyNorm, rotary}, {output});
    addCaches(all, keyCache, valueCache, /*writes=*/true);
    return all;
  }

  Specialisation specialise() const override {
    return {"Append.cuh",
            "AppendTask",
            {{"Cache", typeOf(keyCache)},
             {"QueryNorm", typeOfGain(queryNorm, hasUnitOffset)},
             {"KeyNorm", typeOfGain(keyNorm, hasUnitOffset)},
             {"Rotary", typeOf(rotary)},
             {"kHeadSize", headSize},
             {"kRotatedDimensions", rotary ? 2 * rotary->rotary.pairs() : headSize},
             {"kShortPositions", rotary ? rotary->rotary.shortPositions : 0},
             {"kCacheGroup", keyCache->cacheGroup},
             {"kQueryHeads", queryHeads},
             {"kKvHeads", keyCache->rows()},
             {"kPageSize", program.options.pageSize},
             {"kEpsilon", epsilon}}};
  }

private:
  int64_t headSize = keyCache->columns();
  int64_t queryHeads = divideUp(query->columns(), headSize);
  float epsilon = neededIf(queryNorm || keyNorm, normEpsilon);
};

struct PromptAttentionArguments : SwizzlingArguments {
  using SwizzlingArguments::SwizzlingArguments;
  Operand query = required("query", kRealRows);
  Operand keyCache = required("key_cache", kCache);
  Operand valueCache = required("value_cache", kCache);
  Operand output = required("output", kRealRows);
  float scale = required("scale", kReal);
  int64_t window = optional("window", between(1, 1 << 24)).value_or(0);
  OptionalParameter<float> cap = optional("cap", kReal);
  int64_t tilePositions = required("tile", powerOfTwo(16, 256));
  int64_t blockQueries = required("queries", powerOfTwo(16, 256));
  int64_t valueDimensions = required("dimensions", powerOfTwo(32, 128));
};

class PromptAttention : public SwizzlingOperatorOf<PromptAttentionArguments> {
public:
  explicit PromptAttention(Subject subject) : SwizzlingOperatorOf(subject) {
    checkCachePair(keyCache, valueCache);
    checkWarpgroups(keyCache->type);
    int64_t heads = keyCache->rows() * group;
    expectShape(query, {allRows().end, heads * PromptAttentionLayout::queryPitch(layout.headSize)});
    expectType(query, keyCache->type);
    expectShape(output, {allRows().end, heads * layout.headSize});
    auto requireAtLeast = [](const char *name, int64_t value, int64_t least) {
      if (value < least)
        throw BadInput("'{}' must be at least {}, found {}", name, least, value);
    };
    requireAtLeast("tile", tilePositions, layout.runPositions());
    requireAtLeast("dimensions", valueDimensions, layout.panelDimensions());
    requireAtLeast("queries", blockQueries, isForWarpgroups ? device::kGroupRows : 0);
  }

  std::vector<Access> accesses(const Tile & /*tile*/) const override {
    std::vector<Access> all = accessesOf({query}, {output});
    addCaches(all, keyCache, valueCache, /*writes=*/false);
    return all;
  }
  int64_t sharedBytes() const override { return layout.sharedBytes(); }

  Specialisation specialise() const override {
    return {"PromptAttention.cuh",
            "PromptAttentionTask",
            {{"Cache", typeOf(keyCache)},
             {"Output", typeOf(output)},
             {"Cap", cap ? typeOfActivation("soft_cap", cap) : typeOfActivation({}, cap)},
             {"kHeadSize", layout.headSize},
             {"kWindow", window},
             {"kCacheGroup", keyCache->cacheGroup},
             {"kKvHeads", keyCache->rows()},
             {"kGroup", group},
             {"kValueDimensions", valueDimensions},
             {"kTilePositions", tilePositions},
             {"kBlockQueries", blockQueries},
             {"kPageSize", program.options.pageSize},
             {"kPrecise", program.options.precise},
             {"kScale", scale},
             {"kLiesOverRing", liesOverRing()},
             {"kUsesWarpgroups", usesWarpgroups()}}};
  }

private:
  int64_t group = divideUp(output->columns(), keyCache->rows() * keyCache->columns());
  PromptAttentionLayout layout{.cacheBytes = uint32_t(bytesOf(keyCache->type)),
                               .headSize = uint32_t(keyCache->columns()),
                               .valueDimensions = uint32_t(valueDimensions),
                               .tilePositions = uint32_t(tilePositions),
                               .blockQueries = uint32_t(blockQueries),
                               .usesWarpgroups = isForWarpgroups};
};

} // namespace

void addPromptAttentionKinds(TaskKinds &kinds) {
  kinds.add<Append>("append");
  kinds.add<PromptAttention>("prompt_attention");
}

} // namespace mpk
