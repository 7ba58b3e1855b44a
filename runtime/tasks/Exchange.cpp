// In an access, an inbox stands for one slot: the writer's own on every GPU, or each of those on
// the reader's GPU.

#include "runtime/device/tasks/Operands.h"
#include "runtime/tasks/Kinds.h"

#include <algorithm>

namespace mpk {
namespace {

class Exchange : public Operation, protected device::ExchangeOperands {
public:
  explicit Exchange(Subject subject) : Operation(subject) {
    expectType(inbox, ElementType::F32);
    expectShape(inbox, {allRows().end, inbox->columns()});
  }

  Tile extent() const override { return {{{0, inbox->columns()}, {0, 1}}}; }
  bool staysWithInput() const override { return true; }

protected:
  Operand inbox = take(kInbox, "inbox", Need::Required, {BufferKind::Inbox});
};

class Send : public Exchange {
public:
  explicit Send(Subject subject) : Exchange(subject) { expectShape(input, inbox->shape); }

  std::vector<Access> accesses(const Tile &tile) const override {
    AccessList list;
    list.read(input, allRows(), tile[0]);
    list.write(inbox, allRows(), tile[0]);
    return list;
  }

  Specialisation specialise() const override {
    return {"Exchange.cuh", "SendTask", {{"kOnOutputRows", isOnOutputRows}}};
  }

private:
  Operand input = takeRows(kInput, "input");
  bool isOnOutputRows = takeFlag("on_output_rows");
};

class Reduce : public Exchange {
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

private:
  Operand bias = takeWeight(kBias, "bias", Need::Optional);
  Operand residual = takeRows(kResidual, "residual", Need::Optional);
  Operand output = takeRows(kOutput, "output");
};

class Gather : public Exchange {
public:
  explicit Gather(Subject subject) : Exchange(subject) {
    expectType(output, ElementType::F32);
    expectShape(residual, output->shape);
    if (int64_t most = program.options.gpus * inbox->columns(); output->columns() > most)
      throw BadInput("'output' must have at most the {} columns of all slots, found {}", most,
                     output->columns());
  }

  std::vector<Access> accesses(const Tile &tile) const override {
    AccessList list;
    list.read(inbox, allRows(), tile[0]);
    for (int64_t first = 0; first + tile[0].begin < output->columns() &&
                            first < program.options.gpus * inbox->columns();
         first += inbox->columns()) {
      Range columns{first + tile[0].begin, std::min(first + tile[0].end, output->columns())};
      list.read(residual, allRows(), columns);
      list.write(output, allRows(), columns);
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
  Operand output = takeResult(kOutput);
  bool writesResults = output->kind == BufferKind::Output;
  Operand residual = writesResults ? Operand() : takeRows(kResidual, "residual", Need::Optional);
};

} // namespace

std::unique_ptr<Operation> makeSend(Operation::Subject subject) {
  return std::make_unique<Send>(subject);
}

std::unique_ptr<Operation> makeReduce(Operation::Subject subject) {
  return std::make_unique<Reduce>(subject);
}

std::unique_ptr<Operation> makeGather(Operation::Subject subject) {
  return std::make_unique<Gather>(subject);
}

} // namespace mpk
