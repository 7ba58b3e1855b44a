// One device's access to another's memory.

#include "runtime/vgpu/api/Calls.h"

namespace mpk::vgpu {
namespace {

PeerSupport supportBetween(CUdevice device, CUdevice peer) {
  const DeviceSpec &own = Platform::instance().spec(device);
  const DeviceSpec &other = Platform::instance().spec(peer);
  bool runAlike = own.checking == other.checking && own.timing == other.timing;
  return device != peer && runAlike ? std::min(own.peers, other.peers) : PeerSupport::None;
}

void canAccess(int *can, CUdevice device, CUdevice peer) {
  *nonNull(can) = supportBetween(device, peer) != PeerSupport::None;
}

void getAttribute(int *value, CUdevice_P2PAttribute attribute, CUdevice device, CUdevice peer) {
  if (device == peer)
    throw Fault(CUDA_ERROR_INVALID_DEVICE, "device {} is not its own peer", device);
  if (attribute != CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED)
    throw Fault(CUDA_ERROR_INVALID_VALUE, "the virtual GPU lacks peer attribute {}",
                int(attribute));
  *nonNull(value) = supportBetween(device, peer) == PeerSupport::Atomics;
}

void enableAccess(CUcontext handle, unsigned flags) {
  AddressSpace &own = currentContext()->memory;
  std::shared_ptr<Context> peer = Platform::instance().contextOf(handle);
  if (flags != 0)
    throw Fault(CUDA_ERROR_INVALID_VALUE, "cuCtxEnablePeerAccess takes no flags");
  if (&own == &peer->memory)
    throw Fault(CUDA_ERROR_INVALID_CONTEXT, "a context is not its own peer");
  if (supportBetween(own.device, peer->memory.device) == PeerSupport::None)
    throw Fault(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, "device {} cannot reach device {}", own.device,
                peer->memory.device);
  own.addPeer(peer->memory);
}

void getPointerAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address) {
  if (attribute != CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
    throw Fault(CUDA_ERROR_INVALID_VALUE, "the virtual GPU lacks pointer attribute {}",
                int(attribute));
  const AddressSpace::Allocation *allocation = currentContext()->memory.find(address);
  if (!allocation)
    throw Fault(CUDA_ERROR_INVALID_VALUE, "the context reaches nothing at {:#x}", address);
  *static_cast<int *>(nonNull(value)) = allocation->owner->device;
}

} // namespace

void addPeerCalls(Driver &driver) {
  driver.deviceCanAccessPeer = kEntry<canAccess>;
  driver.deviceGetP2PAttribute = kEntry<getAttribute>;
  driver.ctxEnablePeerAccess = kEntry<enableAccess>;
  driver.pointerGetAttribute = kEntry<getPointerAttribute>;
}

} // namespace mpk::vgpu
