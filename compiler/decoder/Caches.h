#ifndef MPK_COMPILER_DECODER_CACHES_H
#define MPK_COMPILER_DECODER_CACHES_H

#include "compiler/decoder/Probe.h"

namespace mpk::decoder {

/// The keys or the values that an attention reads.
struct Heads {
  /// Over the three indices.
  Expr value;
  Expr head;
  int64_t count;
  Expr position;
  Expr dimension;
};

/// Shows that what each call passes on to the next is what a paged cache keeps.
class Caches {
public:
  explicit Caches(Probe &probe);

  /// The fault, unless they are a past and then the new rows, and an output is the same.
  std::string add(const Heads &heads);

  /// For each that was added, the names of its input and of its output, where it has one.
  std::vector<std::string> pasts;
  std::vector<std::string> presents;

private:
  Expr uncast(Expr value) const;
  std::vector<size_t> outputsEqualTo(const Heads &heads) const;

  Probe &probe;
  bool hasPresents = false;
  /// By the past's name. It is empty unless the names pair all of them.
  std::map<std::string, size_t> namedPresents;
  /// By the past's name.
  std::map<std::string, std::vector<size_t>> continuations;
};

} // namespace mpk::decoder

#endif
