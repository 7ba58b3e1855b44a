#include "models/Checkpoint.h"

#include "models/Names.h"
#include "runtime/formats/StoredValues.h"
#include "support/Error.h"

#include <fmt/format.h>

namespace mpk::models {
namespace {

mlir::Type readElementType(mlir::Builder &builder, const Config &config) {
  auto dtype = config.find(config.find("dtype") ? "dtype" : "torch_dtype");
  if (!dtype || dtype->string() == "float32")
    return builder.getF32Type();
  if (dtype->string() == "bfloat16")
    return builder.getBF16Type();
  if (dtype->string() == "float16")
    return builder.getF16Type();
  dtype->refuse(
      fmt::format("{} is not supported; expected bfloat16, float16 or float32", dtype->excerpt()));
}

mlir::Type typeOf(graph::GraphBuilder &builder, ElementType type) {
  if (isReal(type))
    return builder.weightElementType(toString(type));
  unsigned bits = 8 * bytesOf(type);
  return isUnsigned(type) ? builder.getIntegerType(bits, /*isSigned=*/false)
                          : builder.getIntegerType(bits);
}

std::string nameOf(const LinearModule &module, const Projection &part, std::string_view kind) {
  return fmt::format("{}.{}.{}", module.name, part.name, kind);
}

} // namespace

Checkpoint::Checkpoint(graph::GraphBuilder &builder, const Config &config, const WeightStore *store)
    : builder(builder), store(store), quantization(config),
      configuredType(store ? nullptr : readElementType(builder, config)) {}

mlir::Value Checkpoint::weight(const std::string &name, llvm::ArrayRef<int64_t> shape) {
  return weight(name, store ? storedType(name, shape) : configuredType, shape);
}

mlir::Value Checkpoint::weight(const std::string &name, mlir::Type element,
                               llvm::ArrayRef<int64_t> shape) {
  mlir::Value &value = weights[name];
  if (!value)
    value = builder.weight(name, element, shape);
  return value;
}

mlir::Value Checkpoint::matrix(const LinearModule &module, std::optional<Projection> part) {
  graph::RowSelection rows = part ? part->rows : graph::RowSelection{module.outputs};
  if (auto quantized = quantization.find(module.name, module.outputs, module.inputs, store)) {
    llvm::SmallVector<mlir::Value> tensors;
    for (const Quantization::Tensor &tensor : quantized->tensors)
      tensors.push_back(weight(tensor.name, typeOf(builder, tensor.type), tensor.shape));
    unneeded.insert(quantized->unneeded.begin(), quantized->unneeded.end());
    return builder.dequantize(part ? nameOf(module, *part, "weight") : module.name + ".dequantized",
                              tensors, quant::toText(quantized->format), rows, module.inputs);
  }
  int64_t shape[] = {module.outputs, module.inputs};
  if (module.isTransposed)
    std::swap(shape[0], shape[1]);
  mlir::Value stored = weight(module.name + ".weight", shape);
  if (!part && !module.isTransposed)
    return stored;
  return builder.select(nameOf(module, part.value_or(Projection{"transposed", rows}), "weight"),
                        stored, rows, module.isTransposed);
}

mlir::Value Checkpoint::bias(const LinearModule &module, std::optional<Projection> part) {
  mlir::Value stored = weight(module.name + ".bias", {module.outputs});
  return part ? builder.select(nameOf(module, *part, "bias"), stored, part->rows) : stored;
}

std::pair<mlir::Value, mlir::Value> Checkpoint::tiedWeights(const std::string &table,
                                                            const LinearModule &head) {
  const std::string copy = head.name + ".weight";
  int64_t shape[] = {head.outputs, head.inputs};
  if ((!store || stores(table)) &&
      (quantization.find(head.name, head.outputs, head.inputs, store) ||
       (stores(copy) && !haveEqualValues(*store->find(table), *store->find(copy)))))
    return {weight(table, shape), matrix(head)};
  unneeded.insert(copy);
  mlir::Value both = weight(stores(copy) && !stores(table) ? copy : table, shape);
  return {both, both};
}

void Checkpoint::refuseUnusedTensors() const {
  if (!store)
    return;
  for (const auto &[name, tensor] : store->tensors())
    if (!weights.contains(name) && !unneeded.contains(name) &&
        !checkpointManifest().isLeftover(name))
      throw BadInput("{}: the tensor {} is not supported: the model that the config describes "
                     "would ignore it; use the config that belongs to these weights",
                     tensor.file.string(), quoteJson(name));
}

mlir::Type Checkpoint::storedType(const std::string &name, llvm::ArrayRef<int64_t> shape) const {
  const StoredTensor *tensor = store->find(name);
  if (std::string packed = name.substr(0, name.rfind('.')) + ".qweight"; !tensor && stores(packed))
    throw BadInput("{}: the tensor \"{}\" is quantised, and the config has no quantization_config "
                   "for it; add that key, with \"quant_method\" and what quantize_config.json has",
                   store->origin().string(), packed);
  if (!tensor)
    throw BadInput("{}: the tensor \"{}\" is missing; the config needs it, with shape [{}]",
                   store->origin().string(), name, fmt::join(shape, ", "));
  mlir::Type type = tensor->type ? builder.weightElementType(toString(*tensor->type)) : nullptr;
  if (!type)
    throw BadInput("{}: the tensor \"{}\" has type {}; expected BF16, F16 or F32",
                   tensor->file.string(), name, tensor->typeName);
  if (shape != llvm::ArrayRef(tensor->shape))
    throw BadInput("{}: the tensor \"{}\" has shape [{}]; the config needs [{}]",
                   tensor->file.string(), name, fmt::join(tensor->shape, ", "),
                   fmt::join(shape, ", "));
  return type;
}

} // namespace mpk::models
