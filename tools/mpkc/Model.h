#ifndef MPK_TOOLS_MPKC_MODEL_H
#define MPK_TOOLS_MPKC_MODEL_H

#include "compiler/Jit.h"
#include "tools/mpkc/ModelFiles.h"

namespace mpk::cli {

/// MODEL, with the user's compile cache, and remarks on standard error.
class Model : public Jit {
public:
  Model(ModelFiles files, const ModelArguments &arguments, std::function<Target()> defaultTarget);

  const ModelFiles &files() const { return where; }

private:
  ModelFiles where;
};

} // namespace mpk::cli

#endif
