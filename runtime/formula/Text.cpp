#include "runtime/formula/Text.h"

#include "runtime/formula/Terms.h"
#include "runtime/formula/Walk.h"
#include "support/Error.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <fmt/format.h>
#include <map>

namespace mpk::formula {
namespace {

using enum ElementType;

/// By Op, from Add.
constexpr std::string_view kSigns = "+-*/%";
constexpr int kAtomic = 2;
constexpr int kMaxDepth = 200;
constexpr size_t kLongestInlineText = 100;

constexpr std::pair<Op, std::string_view> kReductions[] = {
    {Op::Add, "sum"}, {Op::Mul, "product"}, {Op::Min, "minimum"}, {Op::Max, "maximum"}};

int precedenceOf(Op op) { return op <= Op::Sub ? 0 : op <= Op::Rem ? 1 : kAtomic; }

std::string literal(Scalar value, ElementType type) {
  std::string text = toString(value, type);
  if (isReal(type) && text.find_first_of(".en") == std::string::npos)
    text += ".0";
  if (type == F64 && std::isfinite(value.real()))
    return text + "d";
  return type == I64 || type == F32 || type == Bool ? text
                                                    : fmt::format("{}({})", toString(type), text);
}

class Printer {
public:
  explicit Printer(const std::vector<uint32_t> &tensors) : tensors(tensors) {}

  std::string print(Expr root) {
    Exprs nodes = nodesOf(root);
    ExprMap<int> uses;
    for (Expr node : nodes)
      for (Expr operand : node->operands)
        ++uses[operand];
    for (Expr node : nodes) {
      Phrase phrase{spell(node), precedenceOf(node->op)};
      bool isLeaf = node->operands.empty();
      if (!isLeaf && node != root && (uses[node] > 1 || phrase.text.size() > kLongestInlineText))
        phrase = {define(fmt::format("t{}", temporaries++), phrase.text), kAtomic};
      phrases[node] = std::move(phrase);
    }
    return definitions + phrases[root].text;
  }

private:
  struct Phrase {
    std::string text;
    int precedence;
  };

  std::string define(std::string name, const std::string &text) {
    definitions += fmt::format("{} = {}; ", name, text);
    return name;
  }

  std::string operand(Expr node, int leastPrecedence) {
    const Phrase &phrase = phrases[node];
    return phrase.precedence < leastPrecedence ? "(" + phrase.text + ")" : phrase.text;
  }

  std::string spell(Expr node) {
    if (node.is(Op::Constant))
      return literal(node->value, node->type);
    if (node.is(Op::Index))
      return node->number < kMaxRank
                 ? fmt::format("i{}", node->number)
                 : define(fmt::format("k{}", indices++), fmt::format("index({})", node->extent));
    if (int precedence = precedenceOf(node->op); precedence != kAtomic)
      return fmt::format("{} {} {}", operand(node[0], precedence), kSigns[size_t(node->op)],
                         operand(node[1], precedence + 1));
    std::vector<std::string> each;
    for (Expr inner : node->operands)
      each.push_back(operand(inner, 0));
    if (node.is(Op::Load))
      return fmt::format("x{}[{}]", std::ranges::find(tensors, node->number) - tensors.begin(),
                         fmt::join(each, ", "));
    std::string_view name = node.is(Op::Cast) ? toString(node->type)
                            : node.is(Op::Reduce)
                                ? std::ranges::find(kReductions, node->combiner,
                                                    &std::pair<Op, std::string_view>::first)
                                      ->second
                                : kOps[size_t(node->op)].spelling;
    return fmt::format("{}({})", name, fmt::join(each, ", "));
  }

  const std::vector<uint32_t> &tensors;
  ExprMap<Phrase> phrases;
  std::string definitions;
  int temporaries = 0;
  int indices = 0;
};

class Parser {
public:
  Parser(Pool &pool, std::string_view text, const Shape &shape, size_t operands,
         const std::function<Expr(size_t, Exprs)> &load)
      : pool(pool), text(text), load(load) {
    for (Expr axis : pool.axes(shape))
      names.emplace(fmt::format("i{}", names.size()), axis);
    for (size_t operand = 0; operand < operands; ++operand)
      tensors[fmt::format("x{}", operand)] = operand;
    names.insert({{"true", pool.number(Bool, 1)},
                  {"false", pool.number(Bool, 0)},
                  {"inf", pool.number(F32, HUGE_VAL)},
                  {"nan", pool.number(F32, NAN)}});
  }

  Expr parse() {
    try {
      while (parseDefinition()) {
      }
      Expr result = parseSum();
      if (skipBlanks() != text.size())
        throw BadInput("expected the end, found '{}'", text.substr(at, 10));
      for (Expr index : result->freeIndices)
        if (index->number >= kMaxRank)
          throw BadInput("an index({}) is used outside its reduction", index->extent);
      return result;
    } catch (const BadInput &error) {
      throw BadInput("at column {} of the formula: {}", at + 1, error.what());
    }
  }

private:
  size_t skipBlanks() { return at = std::min(text.find_first_not_of(" \t\r\n", at), text.size()); }

  bool accept(char sign) {
    bool isThere = skipBlanks() < text.size() && text[at] == sign;
    at += isThere;
    return isThere;
  }

  void expect(char sign) {
    if (!accept(sign))
      throw BadInput("expected '{}', found '{}'", sign, text.substr(at, 10));
  }

  std::string takeName() {
    size_t start = skipBlanks();
    while (at < text.size() && (std::isalnum(uint8_t(text[at])) || text[at] == '_'))
      ++at;
    return std::string(text.substr(start, at - start));
  }

  bool parseDefinition() {
    size_t start = at;
    std::string name = takeName();
    if (name.empty() || !accept('=')) {
      at = start;
      return false;
    }
    if (std::isdigit(uint8_t(name[0])))
      throw BadInput("a name cannot start with a digit, as '{}' does", name);
    if (tensors.contains(name) || !names.emplace(name, parseSum()).second)
      throw BadInput("'{}' is already defined", name);
    expect(';');
    return true;
  }

  Expr parseSum(int precedence = 0) {
    if (precedence == kAtomic)
      return parseAtom();
    Expr left = parseSum(precedence + 1);
    for (size_t sign = 0; sign < kSigns.size();)
      if (precedenceOf(Op(sign)) == precedence && accept(kSigns[sign])) {
        count();
        left = applyExactly(Op(sign), {left, parseSum(precedence + 1)});
        sign = 0;
      } else {
        ++sign;
      }
    return left;
  }

  /// An integer takes the type of the operand beside it, which must hold it.
  static Expr applyExactly(Op op, Exprs operands) {
    auto expectFit = [](Expr number, Expr other) {
      if (number.is(Op::Constant) && number->type == I64 && !isReal(other->type) &&
          (cast(I64, cast(other->type, number)) != number ||
           (other->type == U64 && number->value.integer < 0)))
        throw BadInput("{} does not fit {}", number->value.integer, toString(other->type));
    };
    if (size_t size = operands.size(); size >= 2) {
      expectFit(operands[size - 1], operands[size - 2]);
      expectFit(operands[size - 2], operands[size - 1]);
    }
    return apply(op, std::move(operands));
  }

  void count() {
    if (++operators > kMaxNodes)
      throw BadInput("a formula has at most {} operators; split it over several nodes", kMaxNodes);
  }

  Exprs parseList(char closer) {
    count();
    Exprs items;
    if (accept(closer))
      return items;
    do
      items.push_back(parseSum());
    while (accept(','));
    expect(closer);
    return items;
  }

  Expr parseAtom() {
    if (++depth > kMaxDepth)
      throw BadInput("it is nested more than {} deep", kMaxDepth);
    Expr atom;
    if (accept('-')) {
      // The least i64 is the only one whose size is not an i64 too.
      bool isLeast = text.substr(skipBlanks()).starts_with("9223372036854775808");
      atom = parseAtom();
      atom = isLeast && atom->type == U64 ? cast(I64, atom) : -atom;
    } else if (accept('(')) {
      atom = parseSum();
      expect(')');
    } else {
      atom = at < text.size() && std::isdigit(uint8_t(text[at])) ? parseNumber() : parseNamed();
    }
    --depth;
    return atom;
  }

  Expr parseNumber() {
    const char *end = text.data() + text.size();
    uint64_t whole = 0;
    double real = 0;
    auto asWhole = std::from_chars(&text[at], end, whole);
    auto asReal = std::from_chars(&text[at], end, real);
    bool isWhole = asWhole.ptr == asReal.ptr;
    if ((isWhole ? asWhole : asReal).ec != std::errc())
      throw BadInput("the number is out of range");
    at = asReal.ptr - text.data();
    if (at < text.size() && text[at] == 'd')
      return ++at, pool.number(F64, real);
    if (!isWhole)
      return pool.number(F32, real);
    return cast(whole > INT64_MAX ? U64 : I64, pool.integer(static_cast<int64_t>(whole)));
  }

  Expr parseNamed() {
    std::string name = takeName();
    if (name.empty())
      throw BadInput("expected a number or a name, found '{}'", text.substr(at, 10));
    if (accept('('))
      return applyNamed(name, parseList(')'));
    if (tensors.contains(name)) {
      expect('[');
      return load(tensors[name], parseList(']'));
    }
    if (!names.contains(name))
      throw BadInput("'{}' is not an axis of the result, an operand or an earlier definition",
                     name);
    return names[name];
  }

  Expr applyNamed(const std::string &name, Exprs operands) {
    if (auto *traits = std::ranges::find(kOps, name, &OpTraits::spelling); traits != std::end(kOps))
      return applyExactly(traits->op, std::move(operands));
    if (std::optional<ElementType> type = parseElementType(name); type && operands.size() == 1)
      return cast(*type, operands[0]);
    if (name == "index" && operands.size() == 1 && operands[0].is(Op::Constant) &&
        operands[0]->range.low >= 1)
      return pool.freshIndex(operands[0]->value.integer);
    for (auto [combiner, spelling] : kReductions)
      if (name == spelling && operands.size() == 2)
        return reduceOnce(combiner, operands[0], operands[1]);
    throw BadInput("there is no function '{}' of such operands", name);
  }

  static Expr reduceOnce(Op combiner, Expr index, Expr term) {
    if (!index.isConstant(0) && (!index.is(Op::Index) || index->number < kMaxRank))
      throw BadInput("a reduction's first operand must be defined as index(N)");
    for (Expr inner : nodesOf(term, Op::Reduce))
      if (inner[0] == index)
        throw BadInput("a reduction inside another needs an index of its own");
    return reduce(combiner, index, term);
  }

  Pool &pool;
  std::string_view text;
  const std::function<Expr(size_t, Exprs)> &load;
  std::map<std::string, Expr> names;
  std::map<std::string, size_t> tensors;
  size_t at = 0;
  size_t operators = 0;
  int depth = 0;
};

} // namespace

std::string toText(Expr formula, const std::vector<uint32_t> &tensors) {
  return Printer(tensors).print(formula);
}

Expr parseFormula(Pool &pool, std::string_view text, const Shape &shape, size_t operands,
                  const std::function<Expr(size_t, Exprs)> &load) {
  return Parser(pool, text, shape, operands, load).parse();
}

} // namespace mpk::formula
