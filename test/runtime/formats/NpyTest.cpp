#include "runtime/formats/Npy.h"

#include "support/Files.h"
#include "test/support/TestSupport.h"

#include <gmock/gmock.h>

using testing::ElementsAre;
using testing::HasSubstr;

namespace mpk {
namespace {

class NpyTest : public testing::Test {
protected:
  /// A file of version 2, whose header length takes four bytes.
  void write(const std::string &header, const std::string &data) {
    std::string start = "\x93NUMPY";
    start += {2, 0, static_cast<char>(header.size()), 0, 0, 0};
    writeFile(path, start + header + data);
  }
  std::string refusal() {
    return test::refusal([&] { readNpy(path); });
  }
  std::string refusalOf(const std::string &type, const std::string &order,
                        const std::string &shape) {
    write("{'descr': " + type + ", 'fortran_order': " + order + ", 'shape': " + shape + "}",
          "1234");
    return refusal();
  }

  test::ScratchFolder folder;
  std::filesystem::path path = folder / "array.npy";
};

TEST_F(NpyTest, RoundTripsEveryRank) {
  for (const FloatArray &array : {FloatArray{{}, {7}}, FloatArray{{2}, {1, -2}},
                                  FloatArray{{2, 1, 2}, {1, 2, 3, 4}}, FloatArray{{0, 5}, {}}}) {
    writeNpy(path, array);
    FloatArray read = readNpy(path);
    EXPECT_EQ(read.shape, array.shape);
    EXPECT_EQ(read.values, array.values);
    EXPECT_EQ((readFile(path).size() - 4 * array.values.size()) % 64, 0u);
  }
}

TEST_F(NpyTest, WritesATupleOfOneWithItsComma) {
  writeNpy(path, {{1}, {0}});
  EXPECT_THAT(readFile(path), HasSubstr("'shape': (1,)"));
}

TEST_F(NpyTest, ReadsKeysInAnyOrder) {
  write(R"({"shape":(1,),"fortran_order":False,"descr":"<f4"})", {0, 0, '\xc0', '\x3f'});
  EXPECT_THAT(readNpy(path).values, ElementsAre(1.5F));
}

TEST_F(NpyTest, ReadsFortranOrderAndBigEndianAsRowMajor) {
  write("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3)}", "aAdDbBeEcCfF");
  Array array = readArray(path);
  EXPECT_EQ(array.type, ElementType::I16);
  EXPECT_THAT(array.shape, ElementsAre(2, 3));
  EXPECT_EQ(array.bytes, "AaBbCcDdEeFf");
}

TEST_F(NpyTest, RoundTripsEveryTypeOfNumPy) {
  using enum ElementType;
  for (ElementType type : {Bool, I8, U8, I16, U16, I32, U32, I64, U64, F16, F32, F64}) {
    Array array = Array{U8, {3}, {1, 0, 1}}.converted(type);
    writeFile(path, encodeArray(array));
    Array read = readArray(path);
    EXPECT_EQ(read.type, type);
    EXPECT_EQ(read.bytes, array.bytes);
  }
}

TEST_F(NpyTest, RefusesOtherArrays) {
  EXPECT_THAT(refusalOf("'<i4'", "False", "(1,)"), HasSubstr("float32"));
  EXPECT_THAT(refusalOf("'<c8'", "False", "(1,)"), HasSubstr("<c8"));
  EXPECT_THAT(refusalOf("[('a', '<f4')]", "False", "(1,)"), HasSubstr("'descr'"));
  EXPECT_THAT(refusalOf("'<f4'", "False", "(1000000000000,)"), HasSubstr("the file has 4"));
  for (const char *shape : {"(-1,)", "(1", "1", "(4294967296, 4294967296)"})
    EXPECT_THAT(refusalOf("'<f4'", "False", shape), HasSubstr("'shape'")) << shape;
}

TEST_F(NpyTest, RefusesEveryTruncation) {
  writeNpy(path, {{2}, {1, 2}});
  std::string whole = readFile(path);
  for (size_t size = 0; size < whole.size(); ++size) {
    writeFile(path, whole.substr(0, size));
    EXPECT_THAT(refusal(), HasSubstr(path.string()));
  }
}

TEST_F(NpyTest, RefusesToWriteValuesThatDoNotFillTheShape) {
  EXPECT_THAT(test::refusal([&] { writeNpy(path, {{3}, {1}}); }), HasSubstr("1 values"));
  EXPECT_FALSE(std::filesystem::exists(path));
}

} // namespace
} // namespace mpk
