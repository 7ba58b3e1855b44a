#ifndef MPK_COMPILER_BINDINGS_H
#define MPK_COMPILER_BINDINGS_H

#include "runtime/formats/Npy.h"

#include <map>

namespace mpk {

/// What a user fixes of a network's inputs as it is compiled.
struct Bindings {
  /// The extents of symbolic dimensions.
  std::map<std::string, int64_t> dimensions;
  /// Of inputs whose values come later.
  std::map<std::string, Shape> shapes;
  std::map<std::string, Array> constants;

  bool empty() const { return dimensions.empty() && shapes.empty() && constants.empty(); }
};

enum class ModelForm { Either, Decoder, Network };

/// How to take a graph of ONNX operators.
struct ImportOptions {
  ModelForm form = ModelForm::Either;
  Bindings bindings = {};
  /// The most positions of a decoder. Such a graph does not say what it was trained for.
  int64_t context = 4096;
  /// If a user chose it, it is not shortened only to keep a tuned task.
  bool isContextChosen = false;
};

} // namespace mpk

#endif
