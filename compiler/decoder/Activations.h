// Functions of one value, recognised by their form. A formula is multiplied out to
// `p(x) + q(x) * gate(r(x))` with polynomials p, q and r, whose coefficients are then compared.

#ifndef MPK_COMPILER_DECODER_ACTIVATIONS_H
#define MPK_COMPILER_DECODER_ACTIVATIONS_H

#include "ir/graph/Graph.h"
#include "runtime/formula/Expr.h"

namespace mpk::decoder {

std::optional<graph::Activation> matchActivation(formula::Expr value, formula::Expr argument);

/// The number that `value` adds to `sum / count`, if that is all it does.
std::optional<double> addendOfMean(formula::Expr value, formula::Expr sum, int64_t count);

} // namespace mpk::decoder

#endif
