#include "runtime/formats/Npy.h"
#include "support/Error.h"
#include "test/fuzz/Fuzzer.h"

namespace mpk::fuzz {
namespace {

void read(std::string_view bytes) {
  Array array = readArray(fileWith(bytes)).converted(ElementType::F64);
  Array again = readArray(fileWith(encodeArray(array)));
  if (again.shape != array.shape || again.bytes != array.bytes)
    throw Failure("the array changed as it was written and read");
}

} // namespace

const Target kTarget = {read};

} // namespace mpk::fuzz
