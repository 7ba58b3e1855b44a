#ifndef MPK_TEST_COMPILER_SCHEDULE_MUTATIONS_H
#define MPK_TEST_COMPILER_SCHEDULE_MUTATIONS_H

#include "runtime/program/Program.h"

#include <random>
#include <span>

namespace mpk::test {

/// One small edit to the main plan of a lowered program, which may or may not leave it safe.
struct Mutation {
  std::string_view name;
  void (*apply)(Program &, std::mt19937_64 &);
};

std::span<const Mutation> mutations();

} // namespace mpk::test

#endif
