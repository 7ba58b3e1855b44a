// LLVM's archives call arc4random, the one function that would need glibc 2.36. With this in its
// place, a bundle also starts on glibc 2.35, as in Ubuntu 22.04.

#include <cstdint>
#include <cstdlib>
#include <unistd.h>

extern "C" uint32_t arc4random() noexcept {
  uint32_t value = 0;
  if (getentropy(&value, sizeof value) != 0)
    std::abort();
  return value;
}
