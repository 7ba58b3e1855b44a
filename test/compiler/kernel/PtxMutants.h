#ifndef MPK_TEST_COMPILER_KERNEL_PTXMUTANTS_H
#define MPK_TEST_COMPILER_KERNEL_PTXMUTANTS_H

#include <string>
#include <vector>

namespace mpk::test {

/// One instruction of a kernel, dropped or weakened.
struct Mutant {
  /// The place in runtime/device and the change, such as `Worker.cuh runTask: drop bar.sync`. All
  /// inlined copies of one statement have the same.
  std::string site;
  int line;
  std::string before;
  std::string after;

  /// Whether it was inlined into the code of runtime/device/steps.
  bool isBetweenSteps = false;

  /// Whether only an engine or a caller's step depends on it.
  bool needsBatch() const;
  std::string applyTo(std::string ptx) const;
};

/// For each fence, acquire, release, strong access, barrier and wait.
std::vector<Mutant> findMutants(const std::string &ptx);

} // namespace mpk::test

#endif
