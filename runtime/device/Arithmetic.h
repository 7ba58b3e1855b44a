// What the layouts that host and kernel share are computed with.

#ifndef MPK_RUNTIME_DEVICE_ARITHMETIC_H
#define MPK_RUNTIME_DEVICE_ARITHMETIC_H

#include "runtime/device/Abi.h"

#ifdef __CUDACC_RTC__
#define MPK_ANYWHERE __device__ __forceinline__ constexpr
#else
#define MPK_ANYWHERE constexpr
#endif

namespace mpk::device {

MPK_ANYWHERE U32 smaller(U32 a, U32 b) { return a < b ? a : b; }
MPK_ANYWHERE U32 larger(U32 a, U32 b) { return a > b ? a : b; }
MPK_ANYWHERE U32 divideUp(U32 a, U32 b) { return (a + b - 1) / b; }
MPK_ANYWHERE U32 roundUp(U32 a, U32 b) { return divideUp(a, b) * b; }

} // namespace mpk::device

#endif
