#include "models/Checkpoint.h"

#include "runtime/support/Error.h"
#include "runtime/support/Files.h"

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

/// Compares piece by piece, so that two large tables are never resident.
bool areEqual(const StoredTensor &left, const StoredTensor &right) {
  constexpr size_t kPieceBytes = 8 << 20;
  bool equal = left.typeName == right.typeName && left.shape == right.shape;
  for (size_t start = 0; equal && start < left.bytes.size(); start += kPieceBytes) {
    std::string_view leftPiece = left.bytes.substr(start, kPieceBytes);
    std::string_view rightPiece = right.bytes.substr(start, kPieceBytes);
    equal = leftPiece == rightPiece;
    releaseMappedPages(leftPiece);
    releaseMappedPages(rightPiece);
  }
  return equal;
}

} // namespace

Checkpoint::Checkpoint(graph::GraphBuilder &builder, const Config &config, const WeightStore *store)
    : builder(builder), store(store),
      configuredType(store ? nullptr : readElementType(builder, config)) {}

mlir::Value Checkpoint::weight(const std::string &name, llvm::ArrayRef<int64_t> shape) {
  used.insert(name);
  return builder.weight(name, store ? storedType(name, shape) : configuredType, shape);
}

std::pair<mlir::Value, mlir::Value> Checkpoint::tiedWeights(const std::string &first,
                                                            const std::string &second,
                                                            llvm::ArrayRef<int64_t> shape) {
  const StoredTensor *storedFirst = store ? store->find(first) : nullptr;
  const StoredTensor *storedSecond = store ? store->find(second) : nullptr;
  if (storedFirst && storedSecond && !areEqual(*storedFirst, *storedSecond))
    return {weight(first, shape), weight(second, shape)};
  used.insert(second);
  mlir::Value both = weight(storedSecond && !storedFirst ? second : first, shape);
  return {both, both};
}

void Checkpoint::refuseUnusedTensors() const {
  if (!store)
    return;
  // Older checkpoints store rotary frequencies, which transformers recomputes too.
  for (const auto &[name, tensor] : store->tensors())
    if (!used.contains(name) && !name.ends_with(".rotary_emb.inv_freq"))
      throw BadInput("{}: the tensor {} is not supported: the model that the config describes "
                     "would ignore it; use the config that belongs to these weights",
                     tensor.file.string(), quoteJson(name));
}

mlir::Type Checkpoint::storedType(const std::string &name, llvm::ArrayRef<int64_t> shape) const {
  const StoredTensor *tensor = store->find(name);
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
