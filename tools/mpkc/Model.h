#ifndef MPK_TOOLS_MPKC_MODEL_H
#define MPK_TOOLS_MPKC_MODEL_H

#include "compiler/api/Source.h"
#include "tools/mpkc/Source.h"

namespace mpk::cli {

/// MODEL, for the commands that look inside the compiler.
class Model {
public:
  explicit Model(const ModelArguments &arguments, const SourceNeeds &needs = {})
      : source(openSource(arguments, needs)) {}

  Jit *operator->() const { return &source.get()->jit; }
  /// Null if it has none.
  const WeightStore *weights() const {
    return source.get()->paths.weights ? &source.get()->jit.weights() : nullptr;
  }

private:
  mpkc::Source source;
};

} // namespace mpk::cli

#endif
