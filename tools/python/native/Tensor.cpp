#include "tools/python/native/Tensor.h"

#include "tools/python/native/Status.h"

#include <algorithm>

namespace nb = nanobind;

namespace mpk::python {
namespace {

using Code = nb::dlpack::dtype_code;

struct Dtype {
  mpk_dtype dtype;
  const char *name;
  Code code;
  int bits;
};

constexpr Dtype kDtypes[] = {
    {MPK_BF16, "bfloat16", Code::Bfloat, 16}, {MPK_F16, "float16", Code::Float, 16},
    {MPK_F32, "float32", Code::Float, 32},    {MPK_I32, "int32", Code::Int, 32},
    {MPK_I64, "int64", Code::Int, 64},        {MPK_F64, "float64", Code::Float, 64},
    {MPK_BOOL, "bool", Code::Bool, 8},        {MPK_I8, "int8", Code::Int, 8},
    {MPK_I16, "int16", Code::Int, 16},        {MPK_U8, "uint8", Code::UInt, 8},
    {MPK_U16, "uint16", Code::UInt, 16},      {MPK_U32, "uint32", Code::UInt, 32},
    {MPK_U64, "uint64", Code::UInt, 64}};
constexpr const char *kExpectedDtypes = "expected a real of 16 to 64 bits, an integer or a bool";

[[noreturn]] void refuse(const std::string &name, const std::string &reason) {
  throw StatusError(MPK_BAD_INPUT, name + " " + reason);
}

int32_t dtypeOf(const std::string &name, nb::dlpack::dtype found) {
  for (const Dtype &known : kDtypes)
    if (Code(found.code) == known.code && found.bits == known.bits && found.lanes == 1)
      return known.dtype;
  constexpr const char *kStems[] = {"int", "uint", "float", "handle", "bfloat", "complex", "bool"};
  std::string stem = found.code < std::size(kStems) ? kStems[found.code] : "float";
  refuse(name, "has type " + stem + std::to_string(found.bits) + "; " + kExpectedDtypes);
}

nb::ndarray<nb::ro> import(const std::string &name, nb::handle source, bool isWritten) {
  if (nb::ndarray<> writable; isWritten && nb::try_cast(source, writable, /*convert=*/false))
    return nb::ndarray<nb::ro>(writable);
  nb::ndarray<nb::ro> readable;
  if (!nb::try_cast(source, readable, /*convert=*/false))
    refuse(name, "cannot be shared through DLPack");
  if (isWritten)
    refuse(name, "is read-only, and the kernel writes it");
  return readable;
}

} // namespace

const char *nameOfDtype(int32_t dtype) {
  const Dtype *found = std::ranges::find(kDtypes, dtype, &Dtype::dtype);
  return found == std::end(kDtypes) ? "unknown" : found->name;
}

int32_t dtypeNamed(const std::string &name) {
  const Dtype *found = std::ranges::find(kDtypes, name, &Dtype::name);
  if (found == std::end(kDtypes) || found->dtype > MPK_F32)
    refuse("the type", "'" + name + "' is not supported; expected bfloat16, float16 or float32");
  return found->dtype;
}

Tensor::Tensor(std::string tensorName, nb::handle source, bool isWritten)
    : name(std::move(tensorName)), array(import(name, source, isWritten)) {
  if (array.ndim() > MPK_MAX_RANK)
    refuse(name, "has rank " + std::to_string(array.ndim()) + "; the most is " +
                     std::to_string(MPK_MAX_RANK));
  layout.data = const_cast<void *>(array.data());
  layout.dtype = dtypeOf(name, array.dtype());
  layout.rank = static_cast<int32_t>(array.ndim());

  // Libraries put any stride on an extent of 1, and it must not count against the layout.
  int64_t inner = 1;
  for (int axis = layout.rank - 1; axis >= 0; --axis) {
    layout.shape[axis] = array.shape_ptr()[axis];
    layout.strides[axis] = layout.shape[axis] <= 1 ? inner : array.stride(axis);
    inner = layout.strides[axis] * layout.shape[axis];
  }
  // The C API would take these strides for those of a dense tensor, and read past the end.
  if (array.size() > 1 && std::ranges::count(layout.strides, 0) == MPK_MAX_RANK)
    refuse(name, "is one element broadcast to its shape; expected a tensor that stores them all");
}

mpk_tensor Tensor::view() const {
  mpk_tensor tensor = layout;
  tensor.name = name.c_str();
  return tensor;
}

bool Tensor::isDense() const {
  int64_t inner = 1;
  for (int axis = layout.rank - 1; axis >= 0; inner *= layout.shape[axis--])
    if (layout.strides[axis] != inner)
      return false;
  return true;
}

} // namespace mpk::python
