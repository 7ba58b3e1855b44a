#include "runtime/api/Tensor.h"

#include "support/Error.h"

#include <algorithm>
#include <fmt/format.h>

namespace mpk::api {
namespace {

/// So that no product of an extent and a stride overflows.
constexpr int64_t kLargestExtent = INT32_MAX;
constexpr int64_t kLargestStride = UINT32_MAX;
constexpr int64_t kLargestTensor = int64_t(1) << 46;

std::string describeType(int32_t type, const std::vector<int64_t> &shape) {
  std::vector<std::string> extents;
  extents.reserve(shape.size());
  for (int64_t extent : shape)
    extents.push_back(extent == Tensor::kAny ? "any" : std::to_string(extent));
  return fmt::format("{} [{}]", toString(elementTypeOf(type)), fmt::join(extents, ", "));
}

} // namespace

// The two are in one order.
static_assert(MPK_U64 - MPK_BF16 == static_cast<int>(ElementType::U64));
mpk_dtype dtypeOf(ElementType type) {
  return static_cast<mpk_dtype>(MPK_BF16 + static_cast<int>(type));
}
ElementType elementTypeOf(int32_t dtype) { return static_cast<ElementType>(dtype - MPK_BF16); }

Tensor::Tensor(const mpk_tensor &given, std::string name, Extents extents)
    : name(std::move(name)), data(static_cast<std::byte *>(given.data)), type(given.dtype) {
  if (type < MPK_BF16 || type > MPK_U64)
    refuse(fmt::format("has the dtype {}, which is no mpk_dtype", type));
  int least = extents == Extents::Positive ? 1 : 0;
  if (given.rank < least || given.rank > MPK_MAX_RANK)
    refuse(fmt::format("has rank {}; expected {} to {}", given.rank, least, MPK_MAX_RANK));
  shape.assign(given.shape, given.shape + given.rank);
  strides.assign(given.strides, given.strides + given.rank);
  if (least == 0 && checkedVolume(shape) == 0)
    return;
  bool isDense = std::ranges::count(strides, 0) == given.rank;
  int64_t span = elementBytes();
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] < 1 || shape[axis] > kLargestExtent)
      refuse(fmt::format("has an extent of {}; expected 1 to {}", shape[axis], kLargestExtent));
    int64_t elements = shape[axis] == 1 ? 0 : isDense ? span / elementBytes() : strides[axis];
    if (elements < 0 || (least != 0 && elements > kLargestStride / elementBytes()) ||
        elements > kLargestTensor)
      refuse(fmt::format("has a stride of {} elements; expected one from 0 and below 4 GiB",
                         elements));
    strides[axis] = elements * elementBytes();
    if (strides[axis] > (kLargestTensor - span) / shape[axis])
      refuse("is larger than any memory");
    span += (shape[axis] - 1) * strides[axis];
  }
  if (!data)
    refuse("has null data");
  if (reinterpret_cast<uintptr_t>(data) % elementBytes() != 0)
    refuse(fmt::format("is at {}, which is not a multiple of its elements' {} bytes", given.data,
                       elementBytes()));
}

int64_t Tensor::elementBytes() const { return bytesOf(elementTypeOf(type)); }

int64_t Tensor::bytes() const {
  if (checkedVolume(shape) == 0)
    return 0;
  int64_t span = elementBytes();
  for (size_t axis = 0; axis < shape.size(); ++axis)
    span += (shape[axis] - 1) * strides[axis];
  return span;
}

std::string Tensor::describe() const { return describeType(type, shape); }

void Tensor::refuse(std::string_view reason) const { throw BadInput("'{}' {}", name, reason); }

void Tensor::expect(ElementType wanted, const std::vector<int64_t> &wantedShape) const {
  auto fits = [](int64_t found, int64_t extent) { return extent == kAny || found == extent; };
  if (type != dtypeOf(wanted) || !std::ranges::equal(shape, wantedShape, fits))
    refuse(
        fmt::format("is {}; expected {}", describe(), describeType(dtypeOf(wanted), wantedShape)));
}

void Tensor::expectIntegers(int64_t least, int64_t most) const {
  if ((type != MPK_I32 && type != MPK_I64) || shape.size() != 1)
    refuse(fmt::format("is {}; expected a list of i32 or i64", describe()));
  if (shape[0] < least || shape[0] > most)
    refuse(fmt::format("has {} entries; expected {}{}", shape[0], least,
                       least == most ? "" : fmt::format(" to {}", most)));
  expectDenseRows();
}

bool Tensor::hasDenseRows() const { return shape.back() == 1 || strides.back() == elementBytes(); }

void Tensor::expectDenseRows() const {
  if (!hasDenseRows())
    refuse(fmt::format("has a last stride of {}; expected 1", strides.back() / elementBytes()));
}

void Tensor::expectDense() const {
  int64_t dense = elementBytes();
  for (size_t axis = shape.size(); bytes() != 0 && axis-- > 0; dense *= shape[axis])
    if (shape[axis] != 1 && strides[axis] != dense)
      refuse("must be dense and row-major");
}

bool Tensor::isDistinct() const {
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] > 1)
      axes.emplace_back(strides[axis], shape[axis]);
  std::ranges::sort(axes);
  int64_t span = elementBytes();
  for (auto [step, count] : axes) {
    if (step < span)
      return false;
    span += (count - 1) * step;
  }
  return true;
}

void Tensor::expectDistinct() const {
  if (!isDistinct())
    refuse("has strides by which its elements overlap, and it is written");
}

bool Tensor::mayOverlap(const Tensor &other) const {
  auto distance = static_cast<int64_t>(reinterpret_cast<uintptr_t>(other.data) -
                                       reinterpret_cast<uintptr_t>(data));
  if (distance >= bytes() || distance <= -other.bytes())
    return false;
  Tensor both = *this;
  both.shape.push_back(2);
  both.strides.push_back(std::abs(distance));
  return type != other.type || shape != other.shape || strides != other.strides ||
         !both.isDistinct();
}

bool Tensor::isAligned() const {
  return reinterpret_cast<uintptr_t>(data) % 16 == 0 &&
         std::all_of(strides.begin(), strides.end() - 1,
                     [](int64_t step) { return step % 16 == 0; });
}

Tensor Tensor::rows(Range range) const {
  Tensor part = *this;
  part.data += range.begin * strides[0];
  part.shape[0] = range.size();
  return part;
}

Tensor Tensor::view(std::span<const ViewIndex> indices, const Shape &viewShape) const {
  Tensor part = *this;
  part.shape = viewShape;
  part.strides.assign(viewShape.size(), 0);
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    part.data += indices[axis].first * strides[axis];
    part.strides.front() += indices[axis].perRow * strides[axis];
    part.strides.back() += indices[axis].perColumn * strides[axis];
  }
  if (std::ranges::max(part.strides) > UINT32_MAX)
    refuse("is read with a stride of over 4 GiB");
  return part;
}

Tensor Tensor::stacked() const {
  if (shape.size() != 3)
    return *this;
  if (shape[0] != 1 && shape[1] != 1 && strides[0] != shape[1] * strides[1])
    refuse("has gaps between its matrices; the rows of each must follow those of the one before");
  Tensor whole = *this;
  whole.shape = {shape[0] * shape[1], shape[2]};
  whole.strides = {strides[shape[1] == 1 ? 0 : 1], strides[2]};
  return whole;
}

} // namespace mpk::api
