#include "tools/arrays/HostArray.h"

#include "runtime/api/Tensor.h"
#include "runtime/formats/Npy.h"
#include "support/Error.h"
#include "support/Files.h"

#include <algorithm>

namespace mpk {
namespace {

HostArray fromArray(Array array) {
  return {api::dtypeOf(array.type), std::move(array.shape), std::move(array.bytes)};
}

Array toArray(HostArray array) {
  return {api::elementTypeOf(array.dtype), std::move(array.shape), std::move(array.bytes)};
}

} // namespace

HostArray HostArray::zeros(int32_t dtype, std::vector<int64_t> shape) {
  std::string bytes(volumeOf(shape) * bytesOf(api::elementTypeOf(dtype)), '\0');
  return {dtype, std::move(shape), std::move(bytes)};
}

HostArray HostArray::load(const std::filesystem::path &npy) { return fromArray(readArray(npy)); }

void HostArray::save(const std::filesystem::path &npy) const {
  writeFile(npy, encodeArray(toArray(*this)));
}

HostArray HostArray::asInput(std::string_view name, int32_t wanted) && {
  return fromArray(mpk::asInput(toArray(std::move(*this)), name, api::elementTypeOf(wanted)));
}

mpk_tensor HostArray::describe(const std::string &name, void *data) const {
  if (shape.size() > MPK_MAX_RANK)
    throw BadInput("'{}' has rank {}; the limit is {}", name, shape.size(), MPK_MAX_RANK);
  mpk_tensor tensor{name.c_str(), data, dtype, int32_t(shape.size()), {}, {}};
  std::ranges::copy(shape, tensor.shape);
  return tensor;
}

std::string_view HostArray::typeName() const { return toString(api::elementTypeOf(dtype)); }

} // namespace mpk
