#ifndef MPK_RUNTIME_API_NETWORKLAUNCH_H
#define MPK_RUNTIME_API_NETWORKLAUNCH_H

#include "runtime/api/Handles.h"

namespace mpk::api {

/// A caller's inputs and outputs as a network's kernel takes them. Making one checks all names,
/// types and shapes, and calls no driver function.
class NetworkLaunch {
public:
  NetworkLaunch(const BoundModel &model, std::span<const mpk_tensor> tensors);

  /// In the order of Program::ports().
  std::vector<uint64_t> addresses;

private:
  std::vector<BorrowedMemory> windows;
};

} // namespace mpk::api

#endif
