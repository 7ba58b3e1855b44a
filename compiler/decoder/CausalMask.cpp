#include "compiler/decoder/CausalMask.h"

#include <algorithm>

namespace mpk::decoder {
namespace {

using namespace formula;

/// The least that exporters add to a score that must not count.
constexpr double kMasked = -9000;

/// A score as `slope` times the product of its query and key, plus `offset`. Neither is data.
struct Line {
  Expr slope;
  Expr offset;
};

/// Exporters keep a masked score finite with the lowest number of its type.
bool isLowest(Expr bound) {
  return bound.isConstant(-65504) || (bound.is(Op::Constant) && bound->value.real() < -1e38);
}

class LineFinder {
public:
  LineFinder(Probe &probe, Expr dot) : probe(probe) { lines[dot] = {like(dot, 1), like(dot, 0)}; }

  std::optional<Line> lineOf(Expr value) {
    if (!probe.isData(value))
      return Line{like(value, 0), value};
    if (auto found = lines.find(value); found != lines.end())
      return found->second;
    return lines[value] = isReal(value->type) ? find(value) : std::nullopt;
  }

private:
  std::optional<Line> find(Expr value) {
    for (int side : {0, 1})
      if (value.is(Op::Max) && isLowest(value[side]))
        return lineOf(value[1 - side]);
    bool isSum = value.is(Op::Add) || value.is(Op::Sub) || value.is(Op::Neg) || value.is(Op::Cast);
    // The operand that is not itself a line.
    size_t other = value.is(Op::Select) || (value.is(Op::Mul) && !probe.isData(value[0])) ? 0 : 1;
    if (!isSum && ((!value.is(Op::Mul) && !value.is(Op::Div) && !value.is(Op::Select)) ||
                   probe.isData(value[other])))
      return std::nullopt;
    Exprs slopes = value->operands, offsets = value->operands;
    for (size_t n = 0; n < slopes.size(); ++n) {
      if (!isSum && n == other)
        continue;
      std::optional<Line> line = lineOf(value[n]);
      if (!line)
        return std::nullopt;
      slopes[n] = line->slope;
      offsets[n] = line->offset;
    }
    return Line{rebuild(value, slopes), rebuild(value, offsets)};
  }

  Probe &probe;
  ExprMap<std::optional<Line>> lines;
};

/// Ends the positions where the first one is hidden from all later rows.
void limitByWindow(Probe &probe, Expr hidesFirst) {
  onnx::Prover &prover = probe.builder.prover;
  int64_t window = prover.reachOf(negation(hidesFirst));
  if (window > 0 && prover.shows(below(probe.row + probe.lengths.past, window) | hidesFirst))
    probe.lengths.shorten(window);
}

} // namespace

MaskVerdict judgeMask(Probe &probe, const Scores &scores) {
  constexpr const char *kAltered = "caps its scores, biases them, or has no one positive scale";
  std::optional<Line> line = LineFinder(probe, scores.dot).lineOf(scores.value);
  if (!line)
    return {0, kAltered};
  Expr head = probe.indexFor("head", scores.column->extent / scores.headSize);
  Expr within = probe.indexFor("dimension", scores.headSize);
  auto byHead = [&](Expr value) {
    return substitute(value, {{scores.column, head * scores.headSize + within}});
  };
  Expr slope = byHead(line->slope), offset = byHead(line->offset);
  for (Expr part : {slope, offset})
    for (Expr load : nodesOf(part, Op::Load))
      if (probe.lengths.affectTensor(load->number))
        return {0, fmt::format("has a mask or a scale that takes '{}' over all positions",
                               probe.nameOf(load))};
  // That of the first token alone, which all others must share.
  Substitutions toFirst;
  for (Expr index : slope->freeIndices)
    toFirst.emplace_back(index, like(index, 0));
  double scale = probe.functionOf(substitute(probe.flat(slope), toFirst), {})({});
  if (!(scale > 0))
    return {0, kAltered};

  Expr isEarlier = atMost(scores.position, probe.row + probe.lengths.past);
  Expr isMasked = below(offset, kMasked) & atMost(0, slope) & atMost(slope, scale);
  Expr isPlain = equals(slope, scale) & equals(offset, 0);
  Expr isCausal = select(isEarlier, isPlain, isMasked);
  if (!probe.shownMasks.insert(isCausal).second)
    return {scale};
  onnx::Prover &prover = probe.builder.prover;
  limitByWindow(probe, substitute(isMasked, {{scores.position, like(scores.position, 0)}}));
  int64_t reach = prover.reachOf(isCausal);
  if (reach == probe.lengths.limit)
    return {scale};

  // The kind of fault is that of the shortest sequence that has one.
  probe.lengths.shorten(reach + 1);
  std::string fault = !prover.shows(isPlain | isMasked) ? kAltered
                      : !prover.shows(isEarlier | isMasked)
                          ? "looks at later positions"
                          : "hides earlier positions, and not as a window";
  if (reach > 1)
    fault += fmt::format(", in a sequence of more than {0} tokens; --max-context {0} stays within "
                         "that",
                         reach);
  return {0, fault};
}

} // namespace mpk::decoder
