#ifndef MPK_TOOLS_PYTHON_NATIVE_WITHOUTGIL_H
#define MPK_TOOLS_PYTHON_NATIVE_WITHOUTGIL_H

#include <nanobind/nanobind.h>
#include <unistd.h>

namespace mpk::python {

/// Releases the GIL for a scope. While Python exits, it ends a daemon thread that asks for the GIL
/// by unwinding its stack, which nanobind's own guard turns into an abort. This parks the thread.
class WithoutGil {
public:
  WithoutGil() : state(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil &) = delete;
  WithoutGil &operator=(const WithoutGil &) = delete;

  ~WithoutGil() {
    try {
      PyEval_RestoreThread(state);
    } catch (...) {
      while (true)
        pause();
    }
  }

private:
  PyThreadState *state;
};

} // namespace mpk::python

#endif
