#ifndef MPK_COMPILER_DECODER_ROUNDING_H
#define MPK_COMPILER_DECODER_ROUNDING_H

#include "compiler/decoder/Roles.h"

namespace mpk::decoder {

/// Tells the casts to a half that only round from those of positions and angles, for which a half
/// has too few digits.
class RoundingJudge {
public:
  RoundingJudge(const onnx::Source &source, const Roles &roles, const onnx::Builder &builder);

  /// For the cast of `value` that the builder is making.
  bool operator()(const onnx::Value &value);

private:
  bool growsWithPosition(formula::Expr value);

  const onnx::Builder &builder;
  /// The values of the main graph that the angle of a sine or a cosine is computed from.
  std::set<std::string> partsOfAngles;
  formula::ExprMap<bool> growing;
};

} // namespace mpk::decoder

#endif
