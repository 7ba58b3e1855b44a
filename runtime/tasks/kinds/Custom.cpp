#include "runtime/tasks/Kinds.h"
#include "support/Arithmetic.h"

#include <algorithm>
#include <functional>

namespace mpk {
namespace {

constexpr int64_t kLargestSize = 1 << 24;
/// Of inputs, and of weights.
constexpr unsigned kMostOperands = 4;

struct CustomArguments : Arguments {
  using Arguments::Arguments;

  /// Each `per` columns of the output read `group` columns of the operand, or rows of a matrix.
  /// Without these, they read all of it.
  struct Reads {
    Operand operand;
    OptionalParameter<int64_t> group;
    OptionalParameter<int64_t> per;
  };

  std::vector<Reads> withRegions(std::string_view stem, const OperandType &type) {
    std::vector<Reads> all;
    for (const Operand &operand : numbered(stem, kMostOperands, type))
      all.push_back({operand, optional(operand.role + "_group", between(1, kLargestSize)),
                     optional(operand.role + "_per", between(1, kLargestSize))});
    return all;
  }

  Operand output = required("output", kRows);
  std::vector<Reads> inputReads = withRegions("input", kRows);
  std::vector<Reads> weightReads = withRegions("weight", kWeight);
  std::string_view function = required("function", kText);
  std::string_view language = required("language", TextParameter{{"cuda", "nvvm"}});
  std::string_view source = required("source", kText);
  int64_t granule = required("granule", between(1, kLargestSize));
  int64_t shared = roundUp(required("shared_bytes", between(0, kLargestSize)), 16);
};

/// A user's function. Tile 0 is a range of granules of columns, and tile 1 a range of rows.
class Custom : public CheckedOperatorOf<CustomArguments> {
public:
  explicit Custom(Subject subject) : CheckedOperatorOf(subject) {
    if (!CustomFunction::isName(function))
      throw BadInput("'function' must be a C identifier, found '{}'", function);
    std::ranges::transform(inputReads, inputs.begin(), std::bind_front(&Custom::regionOf, this));
    std::ranges::transform(weightReads, weights.begin(), std::bind_front(&Custom::regionOf, this));
  }

  Tile extent() const override { return {{{0, divideUp(output->columns(), granule)}, allRows()}}; }
  std::optional<int> rowAxis() const override { return 1; }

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
    using enum CustomFunction::Language;
    Specialisation result{
        "Custom.cuh",
        "CustomTask",
        {{"kGranule", granule}, {"kSharedBytes", shared}, {"kWidth", output->columns()}},
        CustomFunction{std::string(function), language == "cuda" ? Cuda : Nvvm,
                       std::string(source)}};
    for (unsigned i = 0; i < kMostOperands; ++i) {
      const Operand &input = inputs[i].operand;
      result.config.emplace_back(fmt::format("kWidth{}", i), input ? input->columns() : 0);
      result.config.emplace_back(fmt::format("Weight{}", i), typeOf(weights[i].operand));
    }
    return result;
  }

private:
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

  Region regionOf(const Reads &reads) const {
    Region region{reads.operand};
    if (!reads.operand) {
      refuse(reads.group);
      refuse(reads.per);
      return region;
    }
    region.group = reads.group.value_or(region.length());
    region.per = neededIf(reads.group.has_value(), reads.per, output->columns());
    int64_t wanted = divideUp(output->columns(), region.per);
    if (divideUp(region.length(), region.group) != wanted)
      throw BadInput("'{}' must make {} groups of {}, found a length of {}", reads.operand.role,
                     wanted, region.group, region.length());
    return region;
  }

  std::array<Region, kMostOperands> inputs;
  std::array<Region, kMostOperands> weights;
};

} // namespace

bool CustomFunction::isName(std::string_view text) {
  return !text.empty() && (text.front() < '0' || text.front() > '9') &&
         text.find_first_not_of(kNameLetters) == std::string_view::npos;
}

void addCustomKinds(TaskKinds &kinds) { kinds.add<Custom>("custom"); }

} // namespace mpk
