#include "models/Windows.h"

#include <fmt/format.h>

namespace mpk::models {
namespace {

constexpr std::string_view kFull = "full_attention";
constexpr std::string_view kSliding = "sliding_attention";

void expectEveryLayer(const Config &config, std::string_view expected) {
  if (auto types = config.find("layer_types"))
    for (const JsonValue &type : types->elements())
      if (type.string() != expected)
        refuseUnsupported(type, fmt::format("{} is not supported; expected {} for every layer",
                                            type.excerpt(), expected));
}

bool isSliding(const JsonValue &type) {
  if (type.string() != kFull && type.string() != kSliding)
    refuseUnsupported(type, fmt::format("{} is not supported; expected {} or {}", type.excerpt(),
                                        kFull, kSliding));
  return type.string() == kSliding;
}

} // namespace

Window readWindow(const Config &config) {
  bool isOff = config.declares("use_sliding_window") && !config.flag("use_sliding_window");
  // Even one as long as the context counts, because --max-context can extend that.
  if (isOff || !config.find("sliding_window"))
    return std::nullopt;
  return config.size("sliding_window");
}

Windows readMixedWindows(const Config &config, llvm::function_ref<bool(int64_t layer)> slides) {
  Windows windows(config.layerCount());
  std::vector<JsonValue> types = config.perLayer("layer_types", "a type");
  for (int64_t layer = 0; layer < std::ssize(windows); ++layer) {
    if (!(types.empty() ? slides(layer) : isSliding(types[layer])))
      continue;
    windows[layer] = readWindow(config);
    if (!windows[layer])
      config.refuse(
          fmt::format("layer {} has {}, so expected a sliding_window{}", layer, kSliding,
                      config.declares("use_sliding_window") ? " and use_sliding_window" : ""));
  }
  return windows;
}

Windows readPeriodicWindows(const Config &config, int64_t period) {
  return readMixedWindows(config, [&](int64_t layer) { return (layer + 1) % period != 0; });
}

Windows readUpperWindows(const Config &config) {
  return readMixedWindows(config, [&](int64_t layer) {
    return readWindow(config) && layer >= config.at("max_window_layers").integer();
  });
}

Window readUniformWindow(const Config &config) {
  Window window = readWindow(config);
  expectEveryLayer(config, window ? kSliding : kFull);
  return window;
}

void refuseWindows(const Config &config) {
  expectEveryLayer(config, kFull);
  auto window = config.find("sliding_window");
  bool isOff = config.find("layer_types") ||
               (config.find("use_sliding_window") && !config.flag("use_sliding_window"));
  if (window && !isOff)
    refuseUnsupported(*window, fmt::format("a sliding window is not supported in this family; "
                                           "expected null, found {}",
                                           window->excerpt()));
}

} // namespace mpk::models
