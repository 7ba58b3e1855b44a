#ifndef MPK_COMPILER_CODEGEN_NVVMLINKER_H
#define MPK_COMPILER_CODEGEN_NVVMLINKER_H

#include "compiler/codegen/DeviceCode.h"

#include <vector>

namespace mpk {

struct NvvmModule {
  /// For messages.
  std::string name;
  std::string text;
};

/// Optimises a kernel's LTO IR and the modules as one program. Throws SourceError with the log.
DeviceCode linkWithNvvm(const std::string &kernel, const std::vector<NvvmModule> &modules,
                        const std::string &arch);

} // namespace mpk

#endif
