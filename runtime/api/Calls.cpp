#include "runtime/api/Calls.h"

#include "runtime/program/OptionTable.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <unistd.h>

namespace mpk::api {
namespace {

/// No struct will grow to this, so a greater size was never set.
constexpr size_t kLargestStruct = 4096;

std::atomic<int64_t> openDevices;
std::atomic<pid_t> opener;

/// Without a destructor, so that threads may outlive the library.
thread_local std::array<char, 8192> lastError, lastErrorWithFlags;

/// Messages name options as the command line does.
std::string withMemberNames(std::string message) {
  auto replace = [&](std::string_view flag, std::string_view member) {
    for (size_t at = 0; (at = message.find(flag, at)) != std::string::npos;)
      message.replace(at, flag.size(), member);
  };
  for (const Option &option : allOptions())
    replace(option.flag(), option.name);
  constexpr std::pair<std::string_view, std::string_view> kOthers[] = {
      {"--device", "device"},
      {"--interleaving", "interleaving"},
      {"--sanitize", "sanitize"},
      {"--max-tokens", "max_tokens"},
      {"--prefill-chunk", "prefill_chunk"},
      {"--temperature", "temperature"},
      {"--top-k", "top_k"},
      {"--top-p", "top_p"},
      {"--weights", "weights_path"}};
  for (auto [flag, member] : kOthers)
    replace(flag, member);
  return message;
}

mpk_status keep(const char *message, const char *withFlags, mpk_status status) {
  std::snprintf(lastError.data(), lastError.size(), "%s", message);
  std::snprintf(lastErrorWithFlags.data(), lastErrorWithFlags.size(), "%s", withFlags);
  return status;
}

mpk_status keepFailure(const char *message) { return keep(message, message, MPK_FAILED); }

} // namespace

DeviceCount::DeviceCount() {
  opener = getpid();
  ++openDevices;
}

DeviceCount::~DeviceCount() { --openDevices; }

bool DeviceCount::isInherited() { return openDevices != 0 && opener != getpid(); }

mpk_status report() noexcept {
  try {
    try {
      throw;
    } catch (const BadInput &error) {
      return keep(withMemberNames(error.what()).c_str(), error.what(), MPK_BAD_INPUT);
    }
  } catch (const std::bad_alloc &) {
    return keepFailure("out of memory");
  } catch (const std::exception &error) {
    return keepFailure(error.what());
  }
}

void checkSize(const void *tagged, size_t size, size_t known, std::string_view type) {
  if (size < known || size > kLargestStruct)
    throw BadInput("the size of the {0} is {1}; set it to sizeof({0})", type, size);
  std::span later(static_cast<const char *>(tagged) + known, size - known);
  if (std::ranges::any_of(later, std::identity()))
    throw BadInput("the {} sets a member that only a later release of mpkc has", type);
}

extern "C" const char *mpk_last_error() { return lastError.data(); }

extern "C" const char *mpk_last_error_with_flags() { return lastErrorWithFlags.data(); }

} // namespace mpk::api
