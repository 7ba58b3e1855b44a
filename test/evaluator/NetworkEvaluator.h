#ifndef MPK_TEST_EVALUATOR_NETWORKEVALUATOR_H
#define MPK_TEST_EVALUATOR_NETWORKEVALUATOR_H

#include "ir/graph/Graph.h"

#include <map>

namespace mpk::test {

/// Elements in row-major order, by the name of their tensor. Integers must be small enough for a
/// double.
using NamedTensors = std::map<std::string, std::vector<double>>;

/// The results of a network, from its inputs and weights, in float64. It interprets the linalg ops
/// one at a time, and shares nothing with formulas or their fusion.
NamedTensors evaluate(graph::NetworkOp network, const NamedTensors &given);

} // namespace mpk::test

#endif
