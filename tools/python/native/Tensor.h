#ifndef MPK_TOOLS_PYTHON_NATIVE_TENSOR_H
#define MPK_TOOLS_PYTHON_NATIVE_TENSOR_H

#include "mpk/runtime.h"

#include <nanobind/ndarray.h>
#include <string>

namespace mpk::python {

/// An mpk_dtype as NumPy and PyTorch name it.
const char *nameOfDtype(int32_t dtype);
int32_t dtypeNamed(const std::string &name);

/// A DLPack tensor as the C API takes it. Its data lives for as long as any copy of this.
class Tensor {
public:
  /// `source` is a DLPack capsule.
  Tensor(std::string name, nanobind::handle source, bool isWritten);

  /// Valid for as long as this stays where it is.
  mpk_tensor view() const;
  bool isDense() const;

private:
  std::string name;
  nanobind::ndarray<nanobind::ro> array;
  mpk_tensor layout{};
};

} // namespace mpk::python

#endif
