#ifndef MPK_RUNTIME_VGPU_MACHINE_PATTERNS_H
#define MPK_RUNTIME_VGPU_MACHINE_PATTERNS_H

#include "runtime/vgpu/Integers.h"

#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

namespace mpk::vgpu {

struct Storage;

/// Memory that repeats a pattern: one small file in memory, mapped again and again.
class Patterns {
public:
  static constexpr U64 kLongest = 1 << 20;

  Patterns() = default;
  ~Patterns();
  Patterns(const Patterns &) = delete;
  Patterns &operator=(const Patterns &) = delete;

  /// `range` lies `offset` bytes into a mapping of ours. The pattern's size divides kLongest.
  void fill(const Storage &range, U64 offset, std::span<const std::byte> pattern);
  /// For when a mapping ends.
  void forget(const Storage &mapping);
  /// Drops the pages that have been read. They are shared, but the host counts each as resident.
  void trim();

private:
  int fileOf(const std::string &period);

  std::mutex mutex;
  /// By what they repeat.
  std::map<std::string, int> files;
  std::vector<std::span<std::byte>> mapped;
};

} // namespace mpk::vgpu

#endif
