#include "runtime/vgpu/decode/Isa.h"

#include "runtime/vgpu/Fault.h"

#include <algorithm>
#include <cstdlib>

namespace mpk::vgpu {
namespace {

Isa bestIsa() {
#ifdef __x86_64__
  // Every processor with these three also has F16C and BMI.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi2"))
    return Isa::Baseline;
  bool hasAvx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                   __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return hasAvx512 ? Isa::Avx512 : Isa::Avx2;
#else
  return Isa::Baseline;
#endif
}

} // namespace

Isa chooseIsa() {
  const char *limit = std::getenv("MPK_VGPU_ISA");
  if (!limit)
    return bestIsa();
  constexpr std::array<std::string_view, 3> kNames = {"baseline", "avx2", "avx512"};
  auto name = std::ranges::find(kNames, limit);
  if (name == kNames.end())
    throw Fault(CUDA_ERROR_INVALID_VALUE, "MPK_VGPU_ISA is '{}'; use baseline, avx2 or avx512",
                limit);
  return std::min(Isa(name - kNames.begin()), bestIsa());
}

} // namespace mpk::vgpu
