// What all calls of the C API share.

#ifndef MPK_RUNTIME_API_CALLS_H
#define MPK_RUNTIME_API_CALLS_H

#include "mpk/runtime.h"
#include "support/Error.h"

#include <cstring>
#include <span>

namespace mpk::api {

/// Keeps the message of the exception that is being handled, for mpk_last_error.
mpk_status report() noexcept;

/// Counts the devices that are open. Neither CUDA nor the virtual GPU's threads survive a fork, so
/// a child that has inherited one can do nothing.
struct DeviceCount {
  DeviceCount();
  ~DeviceCount();
  DeviceCount(const DeviceCount &) = delete;
  DeviceCount &operator=(const DeviceCount &) = delete;

  static bool isInherited();
};

template <typename Handle>
void destroy(Handle *handle) {
  if (!DeviceCount::isInherited())
    delete handle;
}

template <typename Body>
mpk_status guarded(Body body) noexcept {
  try {
    if (DeviceCount::isInherited())
      throw Failure("this process was forked while a device was open, and cannot use mpkc; spawn "
                    "it instead, or fork earlier");
    body();
    return MPK_OK;
  } catch (...) {
    return report();
  }
}

template <typename T>
T &required(T *pointer, std::string_view name) {
  if (!pointer)
    throw BadInput("'{}' is null", name);
  return *pointer;
}

template <typename T>
std::span<T> listOf(T *items, size_t count, std::string_view name) {
  if (count > INT32_MAX)
    throw BadInput("'{}' is said to have {} items", name, count);
  return {count == 0 ? items : &required(items, name), count};
}

/// A struct from a later header may be longer, if it asks for nothing new.
void checkSize(const void *tagged, size_t size, size_t known, std::string_view type);

/// The bytes that a caller's struct shares with ours. `firstSize` is the struct's size in the first
/// release that had it, and any later header ends it on a multiple of its alignment.
template <typename Struct>
size_t sharedSize(size_t given, size_t firstSize) {
  bool isEarlier = given >= firstSize && given < sizeof(Struct) && given % alignof(Struct) == 0;
  return isEarlier ? given : sizeof(Struct);
}

/// All defaults for null. The members that a caller's header lacks are zero.
template <typename Options>
Options optionsOf(const Options *given, std::string_view type, size_t firstSize = sizeof(Options)) {
  Options options = {};
  if (!given)
    return options;
  size_t known = sharedSize<Options>(given->size, firstSize);
  checkSize(given, given->size, known, type);
  std::memcpy(&options, given, known);
  return options;
}

template <typename Info>
void fillInfo(Info *wanted, Info info, std::string_view type, size_t firstSize = sizeof(Info)) {
  info.size = required(wanted, "info").size;
  size_t known = sharedSize<Info>(info.size, firstSize);
  checkSize(wanted, std::min(info.size, known), known, type);
  std::memcpy(wanted, &info, known);
}

} // namespace mpk::api

#endif
