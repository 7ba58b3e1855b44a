#ifndef MPK_RUNTIME_VGPU_API_MODULE_H
#define MPK_RUNTIME_VGPU_API_MODULE_H

#include "runtime/vgpu/api/Function.h"
#include "runtime/vgpu/machine/AddressSpace.h"

#include <list>

namespace mpk::vgpu {

/// Decoded kernels, and the global variables that they use.
class Module {
public:
  /// Throws Fault unless `image` is PTX that the device can run.
  Module(const void *image, const DeviceSpec &spec, AddressSpace &memory);

  std::list<Function> functions;

private:
  struct Release {
    void operator()(const AddressSpace::Allocation *allocation) const {
      memory->release(allocation->address);
    }
    AddressSpace *memory;
  };

  U64 place(const ptx::Module &syntax, const ptx::Variable &variable);

  AddressSpace &memory;
  std::map<const ptx::Variable *, std::unique_ptr<const AddressSpace::Allocation, Release>>
      variables;
};

} // namespace mpk::vgpu

#endif
