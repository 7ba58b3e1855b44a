#include "runtime/tasks/Kinds.h"

namespace mpk {
namespace {

struct EmbeddingArguments : Arguments {
  using Arguments::Arguments;
  Operand table = required("table", kWeight);
  Operand positions = optional("positions", kWeight);
  Operand output = required("output", kRows);
  float scale = optional("scale", kReal).value_or(1);
};

class Embedding : public CheckedOperatorOf<EmbeddingArguments> {
public:
  explicit Embedding(Subject subject) : CheckedOperatorOf(subject) {
    expectShape(table, {table->rows(), output->columns()});
    if (positions && positions->rows() < program.options.maxContext)
      throw BadInput("--max-context is {}, and the model has only {} positions",
                     program.options.maxContext, positions->rows());
    if (positions)
      expectShape(positions, {positions->rows(), output->columns()});
    for (int64_t gpu = 0; table->share && gpu < program.options.gpus; ++gpu)
      if (int64_t most = table->share->whole, first = std::min(gpu * table->rows(), most);
          table->share->axis != 0 || table->share->blocks != 1 ||
          table->share->of(gpu).begin != first ||
          table->share->of(gpu).end != std::min(first + table->rows(), most))
        throw BadInput("the GPUs must have consecutive, full shares of the table's rows");
    // The kernel feeds its own choice back without a check.
    for (const Buffer &logits : program.buffers)
      if (logits.kind == BufferKind::Output && !logits.isPort() &&
          logits.columns() > table->whole().rows())
        throw BadInput("the table has {} rows, too few for the {} tokens that '{}' scores",
                       table->whole().rows(), logits.columns(), logits.name);
  }

  Tile extent() const override { return extentOfColumns(output->columns()); }
  std::optional<int> rowAxis() const override {
    return plan.isPrompt ? std::optional(1) : std::nullopt;
  }

  std::vector<Access> accesses(const Tile &tile) const override {
    AccessList list;
    list.read(table);
    list.read(positions);
    list.write(output, allRows(), tile[0]);
    return list;
  }

  int64_t streamedBytes(const Tile &tile, int64_t /*position*/) const override {
    return tile[0].size() * bytesOf(table->type);
  }

  WeightLayout layoutOf(unsigned slot) const override {
    return slot == table.slot ? WeightLayout::Any : WeightLayout::DenseRows;
  }

  Specialisation specialise() const override {
    return {"Embedding.cuh",
            "EmbeddingTask",
            {{"Table", typeOf(table)},
             {"Positions", typeOf(positions)},
             {"kScale", scale},
             {"kShare", table->share ? table->rows() : 0}}};
  }
};

} // namespace

void addEmbeddingKinds(TaskKinds &kinds) { kinds.add<Embedding>("embedding"); }

} // namespace mpk
