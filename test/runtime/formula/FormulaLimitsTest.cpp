#include "runtime/formula/Expr.h"
#include "test/support/TestSupport.h"

#include <gmock/gmock.h>

namespace mpk::formula {
namespace {

TEST(FormulaLimits, APoolStopsGrowing) {
  Pool pool;
  for (int64_t value = 0; value < 1 << 22; ++value)
    pool.integer(value);
  EXPECT_EQ(pool.integer(7)->value.integer, 7);
  EXPECT_THAT(test::refusal([&] { pool.integer(-1); }), testing::HasSubstr("4194304 terms"));
}

} // namespace
} // namespace mpk::formula
