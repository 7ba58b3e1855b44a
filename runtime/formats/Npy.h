#ifndef MPK_RUNTIME_FORMATS_NPY_H
#define MPK_RUNTIME_FORMATS_NPY_H

#include "runtime/formats/ElementType.h"
#include "runtime/formats/Shape.h"

#include <filesystem>
#include <string>

namespace mpk {

/// A row-major array of any type.
struct Array {
  ElementType type = ElementType::F32;
  Shape shape;
  std::string bytes;

  Array converted(ElementType to) const;
};

/// The array as the input `name` of type `wanted`. NumPy lacks bf16, so for that float32 is
/// rounded, and uint16 is taken as its bits. Throws BadInput for any other difference.
Array asInput(Array array, std::string_view name, ElementType wanted);

/// Takes either byte order and Fortran order too. Two bytes without a type are bf16, as ml_dtypes
/// saves it. Throws BadInput.
Array readArray(const std::filesystem::path &path);
/// NumPy lacks bf16, so that is written as float32.
std::string encodeArray(const Array &array);

/// A row-major float32 array.
struct FloatArray {
  std::vector<int64_t> shape;
  std::vector<float> values;
};

/// Throws BadInput for another type.
FloatArray readNpy(const std::filesystem::path &path);
void writeNpy(const std::filesystem::path &path, const FloatArray &array);

} // namespace mpk

#endif
