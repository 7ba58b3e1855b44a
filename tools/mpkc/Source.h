#ifndef MPK_TOOLS_MPKC_SOURCE_H
#define MPK_TOOLS_MPKC_SOURCE_H

#include "mpk/mpk.hpp"
#include "tools/hub/Hub.h"
#include "tools/mpkc/Commands.h"

namespace mpk::cli {

/// What a command wants of MODEL.
struct SourceNeeds {
  mpk_form form = MPK_ANY_FORM;
  /// Without `files.weights`, nothing large is downloaded.
  HubNeeds files = {};
  /// A valid `--device`, whose GPU is the default target.
  std::string device = "auto";
  /// Their shapes fix a network's symbolic dimensions.
  std::vector<mpk_tensor> inputs = {};
};

/// MODEL after any download, with its progress and remarks on standard error.
mpkc::Source openSource(const ModelArguments &arguments, const SourceNeeds &needs = {});

} // namespace mpk::cli

#endif
