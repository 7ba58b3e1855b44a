#ifndef MPK_RUNTIME_SUPPORT_ARITHMETIC_H
#define MPK_RUNTIME_SUPPORT_ARITHMETIC_H

#include <cstdint>

namespace mpk {

constexpr int64_t divideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t roundUp(int64_t a, int64_t b) { return divideUp(a, b) * b; }

} // namespace mpk

#endif
