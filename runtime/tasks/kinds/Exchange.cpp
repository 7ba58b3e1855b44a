// In an access, an inbox stands for one slot: the writer's own on every GPU, or each of those on
// the reader's GPU.

#include "runtime/tasks/Kinds.h"

#include <algorithm>

namespace mpk {
namespace {

const OperandType kInbox{{BufferKind::Inbox}, OperandType::Elements::F32, true};

template <typename KindsArguments>
class Exchange : public CheckedOperatorOf<KindsArguments> {
public:
  using CheckedOperatorOf<KindsArguments>::CheckedOperatorOf;

  Tile extent() const override { return this->extentOfColumns(this->inbox->columns()); }
  std::optional<int> rowAxis() const override {
    return this->plan.isPrompt && !isOnOutputs() ? std::optional(1) : std::nullopt;
  }
  /// A team makes its input together.
  bool staysWithInput() const override { return !this->plan.isPrompt; }

protected:
  virtual bool isOnOutputs() const { return false; }
  Range rows() const { return this->allRows(isOnOutputs()); }
};

struct SendArguments : Arguments {
  using Arguments::Arguments;
  Operand input = required("input", kRows);
  Operand inbox = required("inbox", kInbox);
  bool isOnOutputRows = flag("on_output_rows");
};

class Send : public Exchange<SendArguments> {
public:
  explicit Send(Subject subject) : Exchange(subject) {
    expectShape(input, inbox->shape);
    for (uint32_t user : subject.users[inbox.index]) {
      const Operator &other = plan.operators[user];
      std::optional<uint32_t> result = other.operand("output");
      if (result && isOnOutputRows != (program.buffers[*result].kind == BufferKind::Output))
        throw BadInput("it needs 'on_output_rows' if '{}' writes an output, and only then",
                       other.name);
    }
  }

  std::vector<Access> accesses(const Tile &tile) const override {
    AccessList list;
    list.read(input, rows(), tile[0]);
    list.write(inbox, rows(), tile[0]);
    return list;
  }

  Specialisation specialise() const override {
    return {"Exchange.cuh", "SendTask", {{"kOnOutputRows", isOnOutputRows}}};
  }

private:
  bool isOnOutputs() const override { return isOnOutputRows; }
};

struct ReduceArguments : Arguments {
  using Arguments::Arguments;
  Operand inbox = required("inbox", kInbox);
  Operand bias = optional("bias", kWeight);
  Operand residual = optional("residual", kRows);
  Operand output = required("output", kRows);
};

class Reduce : public Exchange<ReduceArguments> {
public:
  explicit Reduce(Subject subject) : Exchange(subject) {
    expectShape(bias, {inbox->columns()});
    for (const Operand &rows : {residual, output})
      expectShape(rows, inbox->shape);
  }

  std::vector<Access> accesses(const Tile &tile) const override {
    AccessList list;
    for (const Operand &rows : {inbox, residual})
      list.read(rows, allRows(), tile[0]);
    list.read(bias, {0, 1}, tile[0]);
    list.write(output, allRows(), tile[0]);
    return list;
  }

  Specialisation specialise() const override {
    return {"Exchange.cuh",
            "ReduceTask",
            {{"Bias", typeOf(bias)}, {"kHasResidual", bool(residual)}, {"kOnOutputRows", false}}};
  }
};

struct GatherArguments : Arguments {
  using Arguments::Arguments;
  Operand inbox = required("inbox", kInbox);
  Operand residual = optional("residual", kRows);
  Operand output = required("output", kResultRows);
};

class Gather : public Exchange<GatherArguments> {
public:
  explicit Gather(Subject subject) : Exchange(subject) {
    expectType(output, ElementType::F32);
    if (writesResults)
      refuse(residual);
    expectShape(residual, output->shape);
    if (int64_t most = program.options.gpus * inbox->columns(); output->columns() > most)
      throw BadInput("'output' must have at most the {} columns of all slots, found {}", most,
                     output->columns());
  }

  std::vector<Access> accesses(const Tile &tile) const override {
    AccessList list;
    list.read(inbox, rows(), tile[0]);
    for (int64_t first = 0; first + tile[0].begin < output->columns() &&
                            first < program.options.gpus * inbox->columns();
         first += inbox->columns()) {
      Range columns{first + tile[0].begin, std::min(first + tile[0].end, output->columns())};
      list.read(residual, rows(), columns);
      list.write(output, rows(), columns);
    }
    return list;
  }

  Specialisation specialise() const override {
    return {"Exchange.cuh",
            "GatherTask",
            {{"kHasResidual", bool(residual)},
             {"kOnOutputRows", writesResults},
             {"kWritesResults", writesResults},
             {"kShare", inbox->columns()},
             {"kWidth", output->columns()}}};
  }

private:
  bool isOnOutputs() const override { return writesResults; }

  bool writesResults = output->kind == BufferKind::Output;
};

} // namespace

void addExchangeKinds(TaskKinds &kinds) {
  kinds.add<Send>("send");
  kinds.add<Reduce>("reduce");
  kinds.add<Gather>("gather");
}

} // namespace mpk
