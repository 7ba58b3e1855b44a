#include "passes/task/Rotary.h"

#include <cmath>
#include <numbers>

namespace mpk {

// Each step rounds to float32, as it did when the model was trained: an angle multiplies the last
// bit of its frequency by the position.
std::vector<float> rotaryFrequencies(graph::FrequenciesAttr description, int64_t headSize) {
  auto single = [](mlir::FloatAttr value) { return static_cast<float>(value.getValueAsDouble()); };
  if (mlir::ArrayAttr radians = description.getRadians()) {
    auto speeds = llvm::map_range(radians.getAsRange<mlir::FloatAttr>(), single);
    return {speeds.begin(), speeds.end()};
  }
  float factor = description.getFactor() ? single(description.getFactor()) : 1;
  std::vector<float> frequencies;
  for (int64_t dimension = 0; dimension < headSize; dimension += 2) {
    float exponent = static_cast<float>(dimension) / static_cast<float>(headSize);
    float frequency =
        1 / static_cast<float>(std::pow(double(single(description.getTheta())), double(exponent)));
    float kept = 0;
    if (mlir::IntegerAttr context = description.getOriginalContext()) {
      float wavelength = 2 * std::numbers::pi_v<float> / frequency;
      float turns = static_cast<float>(context.getInt()) / wavelength;
      float low = single(description.getLowTurns());
      kept = std::clamp((turns - low) / (single(description.getHighTurns()) - low), 0.0F, 1.0F);
    }
    frequencies.push_back((1 - kept) * frequency / factor + kept * frequency);
  }
  return frequencies;
}

} // namespace mpk
