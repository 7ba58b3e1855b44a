#include "runtime/device/tasks/Operands.h"
#include "runtime/support/Arithmetic.h"
#include "runtime/tasks/Kinds.h"

#include <algorithm>

namespace mpk {
namespace {

constexpr int64_t kLargestSize = 1 << 24;

/// A user's function. Tile 0 is a range of granules of columns, and tile 1 a range of rows.
class Custom : public Operation, device::CustomOperands {
  static_assert(kFirstWeight + kMost <= device::kMaxOperands);

public:
  explicit Custom(Subject subject) : Operation(subject) {
    // An Operand keeps a view of its role.
    constexpr std::string_view kInputs[kMost] = {"input0", "input1", "input2", "input3"};
    constexpr std::string_view kWeights[kMost] = {"weight0", "weight1", "weight2", "weight3"};
    for (unsigned i = 0; i < kMost; ++i) {
      inputs[i] = regionOf(takeRows(kFirstInput + i, kInputs[i], Need::Optional));
      weights[i] = regionOf(takeWeight(kFirstWeight + i, kWeights[i], Need::Optional));
    }
  }

  Tile extent() const override { return {{{0, divideUp(output->columns(), granule)}, allRows()}}; }

  std::vector<Access> accesses(const Tile &tile) const override {
    Range columns = {tile[0].begin * granule, std::min(tile[0].end * granule, output->columns())};
    AccessList list;
    for (const Region &input : inputs)
      if (input.operand)
        list.read(input.operand, tile[1], input.readFor(columns));
    for (const Region &weight : weights)
      if (weight.operand && weight.isMatrix())
        list.read(weight.operand, weight.readFor(columns), {0, weight.operand->columns()});
      else if (weight.operand)
        list.read(weight.operand, {0, 1}, weight.readFor(columns));
    list.write(output, tile[1], columns);
    return list;
  }

  int64_t sharedBytes() const override { return shared; }

  Specialisation specialise() const override {
    Specialisation result{
        "Custom.cuh",
        "CustomTask",
        {{"kGranule", granule}, {"kSharedBytes", shared}, {"kWidth", output->columns()}},
        function};
    for (unsigned i = 0; i < kMost; ++i) {
      const Operand &input = inputs[i].operand;
      result.config.emplace_back(fmt::format("kWidth{}", i), input ? input->columns() : 0);
      result.config.emplace_back(fmt::format("Weight{}", i), typeOf(weights[i].operand));
    }
    return result;
  }

private:
  /// Each `per` columns of the output read `group` columns of the operand, or rows of a matrix.
  struct Region {
    Operand operand;
    int64_t group = 0;
    int64_t per = 0;

    bool isMatrix() const {
      return operand->kind == BufferKind::Weight && operand->shape.size() == 2;
    }
    int64_t length() const { return isMatrix() ? operand->rows() : operand->columns(); }
    Range readFor(Range columns) const {
      return {columns.begin / per * group, std::min(divideUp(columns.end, per) * group, length())};
    }
  };

  Region regionOf(const Operand &operand) {
    Region region{operand};
    if (!operand)
      return region;
    std::string role(operand.role);
    bool readsAll = !op.parameters.contains(role + "_group");
    region.group = readsAll ? region.length() : takeInteger(role + "_group", 1, kLargestSize);
    region.per = readsAll ? output->columns() : takeInteger(role + "_per", 1, kLargestSize);
    int64_t wanted = divideUp(output->columns(), region.per);
    if (divideUp(region.length(), region.group) != wanted)
      throw BadInput("'{}' must make {} groups of {}, found a length of {}", role, wanted,
                     region.group, region.length());
    return region;
  }

  CustomFunction takeFunction() {
    const std::string &name = takeString("function");
    if (!CustomFunction::isName(name))
      throw BadInput("'function' must be a C identifier, found '{}'", name);
    const std::string &language = takeString("language");
    if (language != "cuda" && language != "nvvm")
      throw BadInput("'language' must be cuda or nvvm, found '{}'", language);
    using enum CustomFunction::Language;
    return {name, language == "cuda" ? Cuda : Nvvm, takeString("source")};
  }

  Operand output = takeRows(kOutput, "output");
  std::array<Region, kMost> inputs;
  std::array<Region, kMost> weights;
  int64_t granule = takeInteger("granule", 1, kLargestSize);
  int64_t shared = roundUp(takeInteger("shared_bytes", 0, kLargestSize), 16);
  CustomFunction function = takeFunction();
};

} // namespace

bool CustomFunction::isName(std::string_view text) {
  return !text.empty() && (text.front() < '0' || text.front() > '9') &&
         text.find_first_not_of(kNameLetters) == std::string_view::npos;
}

std::unique_ptr<Operation> makeCustom(Operation::Subject subject) {
  return std::make_unique<Custom>(subject);
}

} // namespace mpk
