#include "compiler/codegen/FormulaCode.h"

#include "runtime/formula/Semantics.h"

#include <algorithm>
#include <fmt/format.h>
#include <set>

namespace mpk {
namespace {

using namespace formula;
using enum ElementType;

/// Most i64 values are indices, and 32-bit arithmetic is several times cheaper.
bool isNarrow(Expr node) { return node->type == I64 && node->range.isWithin(rangeOfType(I32)); }

std::string_view typeName(ElementType type) {
  constexpr std::string_view kNames[] = {
      "float", "float",         "float",          "int", "I64", "double", "bool", "signed char",
      "short", "unsigned char", "unsigned short", "U32", "U64"};
  return kNames[static_cast<int>(type)];
}

std::string_view typeName(Expr node) { return isNarrow(node) ? "int" : typeName(node->type); }

std::string constant(Expr node) {
  if (node->type == F64)
    return fmt::format("bitsAs<double>({:#x}ULL)", uint64_t(node->value.integer));
  if (isReal(node->type))
    return fmt::format("bitsAs<float>({:#x}U)", std::bit_cast<uint32_t>(float(node->value.real())));
  return isNarrow(node) && node->value.integer >= 0
             ? fmt::to_string(node->value.integer)
             : fmt::format("static_cast<{}>({:#x}ULL)", typeName(node),
                           uint64_t(node->value.integer));
}

std::string load(Expr node, const std::string &row, const std::string &column) {
  std::string place = fmt::format("({}, {}, {})", node->number, row, column);
  if (isHalf(node->type))
    return fmt::format("{}::unpack(tensors.template load<unsigned short>{}, 0)",
                       node->type == F16 ? "F16" : "BF16", place);
  return fmt::format("tensors.template load<{}>{}", typeName(node->type), place);
}

std::string conversion(Expr node, const std::string &from) {
  if (isHalf(node->type))
    return fmt::format("{0}::unpack(bitsOf{0}(float({1})), 0)", node->type == F16 ? "F16" : "BF16",
                       from);
  if (node->type == Bool)
    return from + " != 0";
  if (!isReal(node[0]->type) || isReal(node->type))
    return from;
  return fmt::format("cutToInteger<{}>({})", node->type == U64 ? "U64" : "I64", from);
}

/// With {0} and {1} for its operands, and {2} for the type that it works in.
std::string patternOfReal(Op op, ElementType type) {
  switch (op) {
  case Op::Add:
    return "{0} + {1}";
  case Op::Sub:
    return "{0} - {1}";
  case Op::Mul:
    return "{0} * {1}";
  case Op::Div:
    return "{0} / {1}";
  case Op::Rem:
    return "fmod({0}, {1})";
  case Op::Pow:
    return type == F64 ? "realPower({0}, {1})" : "powf({0}, {1})";
  case Op::Neg:
    return "-{0}";
  case Op::Abs:
    return "fabs({0})";
  case Op::Sin:
    return "sine({0}, 0)";
  case Op::Cos:
    return "sine({0}, 1)";
  case Op::Tan:
    return "sine({0}, 0) / sine({0}, 1)";
  default:
    return std::string(kOps[size_t(op)].spelling) + "({0})";
  }
}

/// The same, with {3} for an unsigned type at least as wide, in which overflow is defined.
std::string patternOfInteger(Op op, bool dividesPlainly) {
  switch (op) {
  case Op::Add:
    return "{3}({0}) + {3}({1})";
  case Op::Sub:
    return "{3}({0}) - {3}({1})";
  case Op::Mul:
    return "{3}({0}) * {3}({1})";
  case Op::Div:
    return dividesPlainly ? "{3}({0}) / {3}({1})" : "quotient<{2}>({0}, {1})";
  case Op::Rem:
    return dividesPlainly ? "{3}({0}) % {3}({1})" : "remainderOf<{2}>({0}, {1})";
  case Op::Pow:
    return "wholePower<{2}>({0}, {1})";
  case Op::And:
    return "{0} & {1}";
  case Op::Or:
    return "{0} | {1}";
  case Op::Xor:
    return "{0} ^ {1}";
  case Op::Shl:
    return "shiftLeft<{2}>({0}, {1})";
  case Op::Shr:
    return "shiftRight<{2}>({0}, {1})";
  case Op::Neg:
    return "0 - {3}({0})";
  case Op::Abs:
    return "{0} > 0 ? {3}({0}) : 0 - {3}({0})";
  default:
    return "tensors.checked({0}, {1})";
  }
}

std::string arithmetic(Op op, Expr node, const std::string &a, const std::string &b) {
  ElementType type = node->operands.back()->type;
  bool isSmall = isNarrow(node) && std::ranges::all_of(node->operands, isNarrow);
  bool dividesPlainly = node[0]->range.low >= 0 && node->operands.back()->range.low > 0;
  std::string pattern = op == Op::Min   ? "least<{2}>({0}, {1})"
                        : op == Op::Max ? "greatest<{2}>({0}, {1})"
                        : op == Op::Eq  ? "{0} == {1}"
                        : op == Op::Lt  ? "{0} < {1}"
                        : op == Op::Le  ? "{0} <= {1}"
                        : isReal(type)  ? patternOfReal(op, type)
                                        : patternOfInteger(op, dividesPlainly);
  return fmt::format(fmt::runtime(pattern), a, b, isSmall ? "int" : typeName(type),
                     isSmall || bytesOf(type) < 8 ? "U32" : "U64");
}

} // namespace

FormulaCode::FormulaCode(Expr formula, const Names &names, const Exprs &loops)
    : listing(formula, loops) {
  for (const auto &[node, name] : names)
    if (!node.is(Op::Constant))
      given[node] = name;
}

std::string FormulaCode::nameOf(uint32_t line) const {
  Expr node = listing.lines[line].node;
  return node.is(Op::Constant) ? constant(node) : fmt::format("t{}", line);
}

std::string FormulaCode::valueOf(const Listing::Line &line) const {
  Expr node = line.node;
  if (auto found = given.find(node); found != given.end())
    return found->second;
  std::string a = nameOf(line.operands.front());
  std::string b = nameOf(line.operands.back());
  if (node.is(Op::Load))
    return load(node, a, b);
  if (node.is(Op::Select))
    return fmt::format("{} ? {} : {}", a, nameOf(line.operands[1]), b);
  return node.is(Op::Cast) ? conversion(node, a) : arithmetic(node->op, node, a, b);
}

std::string FormulaCode::loop(uint32_t number, int depth, bool byTeam) const {
  const Listing::Line &line = listing.lines[number];
  Expr node = line.node;
  std::vector<uint32_t> body = line.loop;
  std::erase(body, line.operands[0]);
  std::string total = nameOf(number);
  std::string indent(2 * depth, ' ');
  std::string text = fmt::format(
      "{0}{1} {2} = {3};\n#pragma unroll 4\n"
      "{0}for (int {4} = {5}; {4} < {6}; {4} += {7}) {{\n{8}{0}  {2} = {9};\n{0}}}\n",
      indent, typeName(node), total, constant(identityOf(node->combiner, *node->pool, node->type)),
      nameOf(line.operands[0]), byTeam ? "team.lane()" : "0", node[0]->extent,
      byTeam ? "team.kSize" : "1", statements(body, depth + 1, false),
      arithmetic(node->combiner, node, total, nameOf(line.operands[1])));
  if (byTeam)
    text += fmt::format("{0}{1} = team.all({1}, []({2} a, {2} b) -> {2} {{ return {3}; }});\n",
                        indent, total, typeName(node), arithmetic(node->combiner, node, "a", "b"));
  return text;
}

std::string FormulaCode::statements(const std::vector<uint32_t> &lines, int depth,
                                    bool byTeam) const {
  std::string text;
  for (uint32_t number : lines)
    if (const Listing::Line &line = listing.lines[number]; line.node.is(Op::Reduce))
      text += loop(number, depth, byTeam);
    else if (!line.node.is(Op::Constant))
      text += fmt::format("{}{} {} = {};\n", std::string(2 * depth, ' '), typeName(line.node),
                          nameOf(number), valueOf(line));
  return text;
}

std::string FormulaCode::statements(size_t level, bool byTeam) const {
  return statements(listing.levels[level], 2, byTeam);
}

std::string FormulaCode::result() const {
  ElementType type = listing.lines[listing.result].node->type;
  return isHalf(type)
             ? fmt::format("bitsOf{}({})", type == F16 ? "F16" : "BF16", nameOf(listing.result))
             : fmt::format("static_cast<{}>({})", typeName(type), nameOf(listing.result));
}

std::vector<std::pair<std::string, std::string>> FormulaCode::carried() const {
  std::set<uint32_t> used = {listing.result};
  for (std::vector<uint32_t> pending = listing.levels.back(); !pending.empty();) {
    const Listing::Line &line = listing.lines[pending.back()];
    pending.pop_back();
    used.insert(line.operands.begin(), line.operands.end());
    pending.insert(pending.end(), line.loop.begin(), line.loop.end());
  }
  std::vector<std::pair<std::string, std::string>> variables;
  for (uint32_t number : listing.levels.front())
    if (Expr node = listing.lines[number].node; used.contains(number) && !node.is(Op::Constant))
      variables.emplace_back(typeName(node), nameOf(number));
  return variables;
}

} // namespace mpk
