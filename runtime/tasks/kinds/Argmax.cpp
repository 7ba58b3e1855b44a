#include "runtime/tasks/Kinds.h"
#include "support/Arithmetic.h"

namespace mpk {
namespace {

/// A candidate is a logit and its token.
constexpr int64_t kCandidateWords = 2;

const OperandType kLogits{{BufferKind::Output}, OperandType::Elements::F32, true};
const OperandType kCandidates{{BufferKind::Scratch}, OperandType::Elements::I32, true};
const OperandType kChosen{{BufferKind::Output}, OperandType::Elements::I32, true};

struct ArgmaxPartArguments : Arguments {
  using Arguments::Arguments;
  Operand input = required("input", kLogits);
  Operand output = required("output", kCandidates);
  int64_t partWidth = required("part_width", between(device::kThreads, 16 * device::kThreads));
};

class ArgmaxPart : public CheckedOperatorOf<ArgmaxPartArguments> {
public:
  explicit ArgmaxPart(Subject subject) : CheckedOperatorOf(subject) {
    if (partWidth % device::kThreads != 0)
      throw BadInput("'part_width' must be a multiple of {}, found {}", device::kThreads,
                     partWidth);
    expectShape(output, {allRows(/*areOutputs=*/true).end, parts * kCandidateWords});
  }

  Tile extent() const override { return {{{0, parts}, {0, 1}}}; }

  std::vector<Access> accesses(const Tile &tile) const override {
    Range logits = tile[0] * partWidth;
    AccessList list;
    list.read(input, allRows(/*areOutputs=*/true),
              {logits.begin, std::min(logits.end, input->columns())});
    list.write(output, allRows(/*areOutputs=*/true), tile[0] * kCandidateWords);
    return list;
  }

  int64_t sharedBytes() const override { return device::kWarps * kCandidateWords * 4; }

  Specialisation specialise() const override {
    return {
        "Argmax.cuh", "ArgmaxPartTask", {{"kPartWidth", partWidth}, {"kWidth", input->columns()}}};
  }

private:
  int64_t parts = divideUp(input->columns(), partWidth);
};

struct ArgmaxArguments : Arguments {
  using Arguments::Arguments;
  Operand input = required("input", kCandidates);
  Operand output = required("output", kChosen);
};

class Argmax : public CheckedOperatorOf<ArgmaxArguments> {
public:
  explicit Argmax(Subject subject) : CheckedOperatorOf(subject) {
    expectShape(input, {allRows(/*areOutputs=*/true).end, parts * kCandidateWords});
    expectShape(output, {allRows(/*areOutputs=*/true).end, kCandidateWords});
  }

  Tile extent() const override { return {{{0, 1}, {0, 1}}}; }

  std::vector<Access> accesses(const Tile & /*tile*/) const override {
    AccessList list;
    list.read(input);
    list.write(output, allRows(/*areOutputs=*/true), {0, kCandidateWords});
    return list;
  }

  Specialisation specialise() const override {
    return {"Argmax.cuh", "ArgmaxTask", {{"kParts", parts}}};
  }

private:
  int64_t parts = divideUp(input->columns(), kCandidateWords);
};

} // namespace

void addArgmaxKinds(TaskKinds &kinds) {
  kinds.add<ArgmaxPart>("argmax_part");
  kinds.add<Argmax>("argmax");
}

} // namespace mpk
