#include "passes/task/Rotary.h"

#include <cmath>
#include <numbers>

namespace mpk {
namespace {

float single(mlir::FloatAttr value) { return static_cast<float>(value.getValueAsDouble()); }

std::vector<float> singles(mlir::ArrayAttr values) {
  auto each = llvm::map_range(values.getAsRange<mlir::FloatAttr>(), single);
  return {each.begin(), each.end()};
}

// Each step rounds to float32, as it did when the model was trained: an angle multiplies the last
// bit of its frequency by the position.
std::vector<float> frequenciesOf(graph::FrequenciesAttr description, int64_t headSize) {
  if (description.getRadians())
    return singles(description.getRadians());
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

} // namespace

Buffer rotaryTableOf(graph::FrequenciesAttr description, int64_t headSize, int64_t maxContext) {
  RotaryTable table{frequenciesOf(description, graph::rotatedDimensions(description, headSize))};
  if (description.getAmplitude())
    table.amplitude = single(description.getAmplitude());
  if (description.getLongRadians() && maxContext > description.getOriginalContext().getInt()) {
    table.shortPositions = description.getOriginalContext().getInt();
    llvm::append_range(table.frequencies, singles(description.getLongRadians()));
  }
  return {.name = "rotary",
          .kind = BufferKind::Rotary,
          .type = ElementType::F32,
          .shape = {table.rowsFor(maxContext), headSize},
          .offset = std::nullopt,
          .rotary = table};
}

} // namespace mpk
