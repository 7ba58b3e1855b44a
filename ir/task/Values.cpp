// From the dialect's attributes and declarations to the runtime's structs.

#include "ir/graph/ElementTypes.h"
#include "ir/graph/Records.h"
#include "ir/task/Task.h"
#include "runtime/program/Program.h"
#include "support/Error.h"

using namespace mlir;

namespace mpk::task {
namespace {

ElementType elementTypeOf(ShapedType type) {
  return graph::elementTypeOf(type.getElementType()).value();
}

std::optional<Derivation> readDerivation(BufferOp op) {
  if (!op.getSources())
    return std::nullopt;
  Derivation derivation{op.getFormula().value_or("").str(), {}};
  if (op.getFormat())
    derivation.format = op.getFormat()->getValue();
  derivation.selection = op.getSelection().value_or(ArrayRef<int64_t>());
  ArrayAttr sources = op.getSourcesAttr();
  for (size_t i = 0; i < sources.size(); i += 2) {
    auto type = cast<ShapedType>(cast<TypeAttr>(sources[i + 1]).getValue());
    derivation.sources.push_back(
        {cast<StringAttr>(sources[i]).str(), elementTypeOf(type), type.getShape()});
  }
  return derivation;
}

Parameter readParameter(Attribute value) {
  if (auto integer = dyn_cast<IntegerAttr>(value))
    return integer.getInt();
  if (auto real = dyn_cast<FloatAttr>(value))
    return real.getValueAsDouble();
  return cast<StringAttr>(value).str();
}

} // namespace

TargetAttr TargetAttr::of(MLIRContext *context, const Target &value) {
  Builder builder(context);
  auto integer = [&](StringRef key, int64_t number) {
    return builder.getNamedAttr(key, builder.getI64IntegerAttr(number));
  };
  return get(context, builder.getDictionaryAttr(
                          {builder.getNamedAttr("name", builder.getStringAttr(value.name)),
                           integer("arch", value.arch), integer("sm_count", value.smCount),
                           integer("shared_bytes", value.sharedBytes),
                           integer("memory_bytes", value.memoryBytes),
                           integer("gb_per_s", value.gigabytesPerSecond)}));
}

Target TargetAttr::read(DictionaryAttr fields) {
  JsonValue json = jsonOf(fields, "target");
  json.refuseOtherKeys({"name", "arch", "sm_count", "shared_bytes", "memory_bytes", "gb_per_s"});
  return {.name = json.at("name").string(),
          .arch = json.at("arch").integer(),
          .smCount = json.at("sm_count").integer(),
          .sharedBytes = json.at("shared_bytes").integer(),
          .memoryBytes = json.at("memory_bytes").integer(),
          .gigabytesPerSecond = json.at("gb_per_s").integer()};
}

PackingAttr PackingAttr::of(MLIRContext *context, const quant::Packing &value) {
  return get(context, fieldsOf(context, toText(value)));
}

quant::Packing PackingAttr::read(DictionaryAttr fields) {
  return quant::readPacking(jsonOf(fields, "packing"));
}

Buffer BufferOp::getValue() {
  auto layout = cast<MemRefType>(getLayout());
  std::vector<float> frequencies;
  if (getFrequencies())
    llvm::append_range(frequencies, getFrequencies()->getValues<float>());
  ArrayRef<int8_t> contents = getContents().value_or(ArrayRef<int8_t>());
  return {.name = getName().str(),
          .kind = static_cast<mpk::BufferKind>(getKind()),
          .type = elementTypeOf(layout),
          .shape = layout.getShape(),
          .offset = getOffset(),
          .rotary = {.frequencies = std::move(frequencies),
                     .amplitude = getAmplitude() ? getAmplitude()->convertToFloat() : 1,
                     .shortPositions = static_cast<int64_t>(getShortPositions().value_or(0))},
          .dimensions = getDimensions() ? std::optional(getDimensions()->vec()) : std::nullopt,
          .port = getPort().value_or("").str(),
          .contents = {contents.begin(), contents.end()},
          .derivation = readDerivation(*this),
          .packing = getPacking() ? std::optional(getPacking()->getValue()) : std::nullopt,
          .share = getShare() ? std::optional(Share::ofList(*getShare())) : std::nullopt,
          .cacheGroup = static_cast<int64_t>(getGroup().value_or(0))};
}

Operator OperatorOp::getValue(function_ref<uint32_t(Value)> indexOfBuffer) {
  Operator result;
  result.name = getName();
  result.kind = getKind();
  for (auto [role, buffer] : llvm::zip(getRoles().getAsValueRange<StringAttr>(), getBuffers()))
    result.operands.emplace_back(role, indexOfBuffer(buffer));
  for (NamedAttribute parameter : getParameters())
    result.parameters[parameter.getName().str()] = readParameter(parameter.getValue());
  return result;
}

} // namespace mpk::task
