#include "runtime/device/tasks/Operands.h"
#include "runtime/support/Arithmetic.h"
#include "runtime/tasks/Kinds.h"

namespace mpk {
namespace {

/// A candidate is a logit and its token.
constexpr int64_t kCandidateWords = 2;

class ArgmaxPart : public Operation, device::ArgmaxOperands {
public:
  explicit ArgmaxPart(Subject subject) : Operation(subject) {
    if (partWidth % device::kThreads != 0)
      throw BadInput("'part_width' must be a multiple of {}, found {}", device::kThreads,
                     partWidth);
    expectType(input, ElementType::F32);
    expectType(output, ElementType::I32);
    expectShape(input, {allRows().end, input->columns()});
    expectShape(output, {allRows().end, parts * kCandidateWords});
  }

  Tile extent() const override { return {{{0, parts}, {0, 1}}}; }

  std::vector<Access> accesses(const Tile &tile) const override {
    Range logits = tile[0] * partWidth;
    AccessList list;
    list.read(input, allRows(), {logits.begin, std::min(logits.end, input->columns())});
    list.write(output, allRows(), tile[0] * kCandidateWords);
    return list;
  }

  int64_t sharedBytes() const override { return device::kWarps * kCandidateWords * 4; }

  Specialisation specialise() const override {
    return {
        "Argmax.cuh", "ArgmaxPartTask", {{"kPartWidth", partWidth}, {"kWidth", input->columns()}}};
  }

private:
  Operand input = take(kInput, "input", Need::Required, {BufferKind::Output});
  Operand output = take(kOutput, "output", Need::Required, {BufferKind::Scratch});
  int64_t partWidth = takeInteger("part_width", device::kThreads, 16 * device::kThreads);
  int64_t parts = divideUp(input->columns(), partWidth);
};

class Argmax : public Operation, device::ArgmaxOperands {
public:
  explicit Argmax(Subject subject) : Operation(subject) {
    expectType(input, ElementType::I32);
    expectType(output, ElementType::I32);
    expectShape(input, {allRows().end, parts * kCandidateWords});
    expectShape(output, {allRows().end, kCandidateWords});
  }

  Tile extent() const override { return {{{0, 1}, {0, 1}}}; }

  std::vector<Access> accesses(const Tile & /*tile*/) const override {
    AccessList list;
    list.read(input);
    list.write(output, allRows(), {0, kCandidateWords});
    return list;
  }

  Specialisation specialise() const override {
    return {"Argmax.cuh", "ArgmaxTask", {{"kParts", parts}}};
  }

private:
  Operand input = take(kInput, "input", Need::Required, {BufferKind::Scratch});
  Operand output = take(kOutput, "output", Need::Required, {BufferKind::Output});
  int64_t parts = divideUp(input->columns(), kCandidateWords);
};

} // namespace

std::unique_ptr<Operation> makeArgmaxPart(Operation::Subject subject) {
  return std::make_unique<ArgmaxPart>(subject);
}

std::unique_ptr<Operation> makeArgmax(Operation::Subject subject) {
  return std::make_unique<Argmax>(subject);
}

} // namespace mpk
