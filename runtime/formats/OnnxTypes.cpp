#include "runtime/formats/Onnx.h"

#include <algorithm>
#include <fmt/format.h>

namespace mpk::onnx {
namespace {

struct DataType {
  std::string_view name;
  std::optional<ElementType> type = std::nullopt;
};

constexpr DataType kDataTypes[] = {{"undefined"},
                                   {"float", ElementType::F32},
                                   {"uint8", ElementType::U8},
                                   {"int8", ElementType::I8},
                                   {"uint16", ElementType::U16},
                                   {"int16", ElementType::I16},
                                   {"int32", ElementType::I32},
                                   {"int64", ElementType::I64},
                                   {"string"},
                                   {"bool", ElementType::Bool},
                                   {"float16", ElementType::F16},
                                   {"double", ElementType::F64},
                                   {"uint32", ElementType::U32},
                                   {"uint64", ElementType::U64},
                                   {"complex64"},
                                   {"complex128"},
                                   {"bfloat16", ElementType::BF16},
                                   {"float8e4m3fn"},
                                   {"float8e4m3fnuz"},
                                   {"float8e5m2"},
                                   {"float8e5m2fnuz"},
                                   {"uint4"},
                                   {"int4"},
                                   {"float4e2m1"},
                                   {"float8e8m0"}};

} // namespace

std::optional<ElementType> elementTypeOf(int64_t code) {
  return code >= 0 && code < std::ssize(kDataTypes) ? kDataTypes[code].type : std::nullopt;
}

int64_t codeOf(ElementType type) {
  return std::ranges::find(kDataTypes, type, &DataType::type) - kDataTypes;
}

std::string nameOfType(int64_t code) {
  return code >= 0 && code < std::ssize(kDataTypes) ? std::string(kDataTypes[code].name)
                                                    : fmt::format("type {}", code);
}

} // namespace mpk::onnx
