#ifndef MPK_SUPPORT_SCOPEEXIT_H
#define MPK_SUPPORT_SCOPEEXIT_H

#include <utility>

namespace mpk {

/// Calls a function when its scope ends, by an exception too. The runtime cannot use LLVM's.
template <typename Action>
class ScopeExit {
public:
  explicit ScopeExit(Action action) : action(std::move(action)) {}
  ~ScopeExit() { action(); }
  ScopeExit(const ScopeExit &) = delete;
  ScopeExit &operator=(const ScopeExit &) = delete;

private:
  Action action;
};

} // namespace mpk

#endif
