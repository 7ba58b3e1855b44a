// Built on Debian 12, these three would be all that needs more than glibc 2.34 and GCC 11's
// libstdc++, which RHEL 9 has. Each is made here from what those libraries offer.

#include <cstdint>
#include <cstdlib>
#include <unistd.h>

#if defined(__x86_64__) && defined(__GLIBC__)

__asm__(".symver olderHypot, hypot@GLIBC_2.2.5");
__asm__(
    ".symver olderWait, _ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE@GLIBCXX_3.4.11");

extern "C" {

double olderHypot(double x, double y);
void olderWait(void *condition, void *lock);

// The linker sends calls of the three here: see --wrap in CMakeLists.txt.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
uint32_t __wrap_arc4random() {
  uint32_t value = 0;
  if (getentropy(&value, sizeof value) != 0)
    std::abort();
  return value;
}

double __wrap_hypot(double x, double y) { return olderHypot(x, y); }

void __wrap__ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE(void *condition, void *lock) {
  olderWait(condition, lock);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
}

#endif
