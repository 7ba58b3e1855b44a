#include "tools/mpkc/Ranks.h"

#include "support/Error.h"
#include "support/Sizes.h"
#include "tools/measure/Tracing.h"
#include "tools/mpkc/Console.h"
#include "tools/mpkc/Progress.h"

#include <algorithm>

namespace mpk::cli {
namespace {

mpk_device_options deviceOptionsOf(const Arguments &arguments) {
  return {.size = sizeof(mpk_device_options),
          .name = arguments.device.c_str(),
          .context = nullptr,
          .target = nullptr,
          .sanitize = arguments.sanitizes,
          .interleaving = arguments.interleaving ? &*arguments.interleaving : nullptr};
}

bool isVirtual(const mpkc::Device &device) {
  return std::string_view(device.info().name).starts_with("virtual");
}

Progress showLoading(const mpkc::Device &device, int64_t total) {
  // Each weight is allocated as its turn comes, so free memory tells how far loading is.
  return Progress("loading weights", [&device, total, before = device.info().free_bytes] {
    try {
      int64_t taken = std::clamp<int64_t>(before - device.info().free_bytes, 0, total);
      return fmt::format("{} of {}", formatBytes(taken), formatBytes(total));
    } catch (const mpkc::Error &) {
      return formatBytes(total);
    }
  });
}

} // namespace

void checkDeviceOptions(const Arguments &arguments) {
  if (arguments.trace && arguments.sanitizes)
    throw BadInput("--trace needs a clock, and --sanitize has none; give one of them");
  mpk_device_options options = deviceOptionsOf(arguments);
  mpkc::check(mpk_device_choose(&options, nullptr, nullptr, 0));
}

std::vector<mpkc::Device> openDevices(const Arguments &arguments, const mpkc::Module &module) {
  std::vector<mpkc::Device> devices = module.chooseDevices(deviceOptionsOf(arguments));
  announceFallback(devices.front().info().fallback_reason, arguments.trace.has_value());
  if (arguments.trace && isVirtual(devices.front()))
    return openTimedDevices(module, arguments.model.target());
  return devices;
}

void announceFallback(std::string_view reason, bool isTimed) {
  if (!reason.empty())
    say(fmt::format("no GPU, so {} on the CPU, slowly ({})",
                    isTimed ? "times are modelled by the virtual GPU"
                            : "the virtual GPU runs the kernel",
                    reason));
}

std::string labelOf(const std::vector<mpkc::Device> &devices) {
  std::string label = devices.front().info().name;
  for (size_t rank = 1; rank < devices.size() && !isVirtual(devices[rank]); ++rank) {
    std::string name = devices[rank].info().name;
    label += "," + name.substr(name.find(':') + 1);
  }
  return label;
}

std::vector<mpkc::Model> loadRanks(const mpkc::Source &source,
                                   const std::vector<mpkc::Device> &devices, int64_t cachePositions,
                                   bool traces) {
  mpkc::Module module = traces ? withTracing(source.compile()) : source.compile();
  mpk_model_options binding{};
  binding.weights_path = source.info().weights_path;
  binding.cache_positions = cachePositions;
  std::vector<mpkc::Model> ranks;
  for (; binding.rank < std::ssize(devices); ++binding.rank) {
    Progress loading = showLoading(devices[binding.rank], module.info().weight_bytes);
    ranks.emplace_back(devices[binding.rank], module, binding);
  }
  if (ranks.size() > 1)
    mpkc::Model::join(ranks);
  return ranks;
}

} // namespace mpk::cli
