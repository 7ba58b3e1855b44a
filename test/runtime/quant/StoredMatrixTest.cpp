#include "runtime/quant/StoredMatrix.h"

#include "runtime/formats/Scalar.h"
#include "test/support/TestSupport.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <gmock/gmock.h>

namespace mpk::quant {
namespace {

using test::refusal;
using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

StoredFormat parse(std::string_view text) {
  return readStoredFormat(JsonValue::parse(text, "graph.json"));
}

float valueOf(Code code, uint8_t bits) {
  if (code != Code::Fp8)
    return bits;
  int exponent = bits >> 3 & 15;
  float size = std::ldexp((bits & 7) + (exponent > 0 ? 8.0F : 0.0F), std::max(exponent, 1) - 10);
  return bits >> 7 ? -size : size;
}

/// The matrices that make_quantized.py packs with each format's own package.
class StoredMatrixTest : public testing::Test {
protected:
  struct Sample {
    StoredFormat format;
    std::vector<StoredTensor> tensors;

    StoredMatrix open() const {
      std::vector<const StoredTensor *> pointers;
      pointers.reserve(tensors.size());
      for (const StoredTensor &tensor : tensors)
        pointers.push_back(&tensor);
      return {format, pointers, "up"};
    }

    std::vector<Row> readAll() const {
      std::vector<Row> rows(format.rows);
      open().read(0, rows);
      return rows;
    }
  };

  /// Its bytes are copies at odd addresses.
  Sample sample(const std::string &name) {
    Sample result{readStoredFormat(formats.at(name)), {}};
    for (size_t index = 0; index < result.format.tensorCount(); ++index) {
      StoredTensor tensor = store.tensors().at(name + "." + std::to_string(index));
      std::vector<char> &copy = copies.emplace_back(tensor.bytes.size() + 1);
      std::ranges::copy(tensor.bytes, copy.begin() + 1);
      tensor.bytes = {&copy[1], tensor.bytes.size()};
      result.tensors.push_back(tensor);
    }
    return result;
  }

  static void set(const StoredTensor &tensor, int64_t index, Scalar value) {
    storeScalar(*tensor.type, const_cast<char *>(tensor.bytes.data()), index, value);
  }

  void expectUnpacked(const std::string &name, int64_t run) {
    Sample stored = sample(name);
    const StoredFormat &format = stored.format;
    StoredMatrix matrix = stored.open();
    ASSERT_EQ(std::ssize(matrix.order()), format.isReordered ? format.depth : 0);
    std::vector<Row> rows(format.rows);
    for (int64_t first = 0; first < format.rows; first += run)
      matrix.read(first, std::span(rows).subspan(first, std::min(run, format.rows - first)));

    for (int64_t index = 0; index < format.rows; ++index) {
      const Row &row = rows[index];
      ASSERT_EQ(std::ssize(row.codes), format.depth);
      ASSERT_EQ(std::ssize(row.scales), format.groupCount());
      ASSERT_EQ(std::ssize(row.zeros), format.groupCount());
      for (int64_t place = 0; place < format.depth; ++place) {
        int64_t column = format.isReordered ? matrix.order()[place] : place;
        int64_t group = place / format.group;
        Scalar expected =
            loadScalar(ElementType::F32, store.find(name)->bytes, index * format.depth + column);
        ASSERT_NEAR((valueOf(format.code, row.codes[place]) - row.zeros[group]) * row.scales[group],
                    expected.real(), 1e-6)
            << "row " << index << ", column " << column;
      }
    }
  }

  WeightStore store = WeightStore::open(test::sourcePath("test/data/quantized-matrices"));
  JsonValue formats =
      JsonValue::load(test::sourcePath("test/data/quantized-matrices/formats.json"));
  std::deque<std::vector<char>> copies;
};

TEST_F(StoredMatrixTest, GivesTheWeightsThatEachPackageUnpacks) {
  ASSERT_EQ(formats.members().size(), 14u);
  for (const auto &[name, format] : formats.members())
    for (int64_t run : {1, 5, 64}) {
      SCOPED_TRACE(name + " in runs of " + std::to_string(run));
      expectUnpacked(name, run);
    }
}

TEST_F(StoredMatrixTest, AZeroPointOfZeroSurvivesGptqsFirstFormat) {
  for (const char *name : {"gptqmodel-int4-wrapped", "gptqmodel-int8-wrapped"})
    EXPECT_THAT(sample(name).readAll()[2].zeros, Each(0)) << name;
}

TEST_F(StoredMatrixTest, TheOrderIsAStableSortByGroup) {
  Sample stored = sample("gptqmodel-int4-wrapped");
  std::vector<int32_t> order = stored.open().order();
  EXPECT_FALSE(std::ranges::is_sorted(order));
  auto key = [&](int32_t column) {
    return std::pair(loadScalar(ElementType::I32, stored.tensors[3].bytes, column).integer, column);
  };
  for (size_t place = 1; place < order.size(); ++place)
    EXPECT_LT(key(order[place - 1]), key(order[place]));
}

TEST_F(StoredMatrixTest, ReadsSmallAndNegativeHalfScales) {
  Sample stored = sample("autoawq");
  set(stored.tensors[1], 0, Scalar::ofReal(0x3p-24));
  set(stored.tensors[1], stored.format.rows, Scalar::ofReal(-65504));
  set(stored.tensors[1], 2 * stored.format.rows, Scalar::ofReal(0x1p-14));
  EXPECT_THAT(stored.readAll()[0].scales, ElementsAre(0x3p-24, -65504, 0x1p-14));
}

TEST_F(StoredMatrixTest, RefusesScalesThatAreNotFinite) {
  for (const char *name : {"autoawq", "compressed-channel", "onnxruntime-int4"})
    for (double value : {HUGE_VAL, std::nan("")}) {
      Sample stored = sample(name);
      set(stored.tensors[1], 0, Scalar::ofReal(value));
      EXPECT_THAT(refusal([&] { stored.readAll(); }),
                  HasSubstr("model.safetensors: in the matrix \"up\", the tensor of scales is not "
                            "finite for row 0, group 0"));
    }
}

TEST_F(StoredMatrixTest, RefusesNanCodes) {
  for (int64_t code : {0x7f, 0xff}) {
    Sample stored = sample("compressed-tensor");
    set(stored.tensors[0], 3 * stored.format.depth - 1, {code});
    EXPECT_THAT(refusal([&] { stored.readAll(); }), HasSubstr("codes has a NaN in row 2"));
  }
}

TEST_F(StoredMatrixTest, RefusesGroupsThatDoNotExistOrAreUneven) {
  Sample stored = sample("autogptq-int4");
  int64_t group = loadScalar(ElementType::I32, stored.tensors[3].bytes, 5).integer;
  auto refusalWith = [&](int64_t other) {
    set(stored.tensors[3], 5, {other});
    return refusal([&] { stored.open(); });
  };
  EXPECT_THAT(refusalWith(3), HasSubstr("puts column 5 in group 3; expected 0 to 2"));
  EXPECT_THAT(refusalWith(-1), HasSubstr("puts column 5 in group -1"));
  EXPECT_THAT(refusalWith((group + 1) % 3), HasSubstr("puts more than 32 columns in group"));
}

TEST_F(StoredMatrixTest, RefusesTensorsOfAnotherFormat) {
  auto refusalAfter = [&](const std::function<void(Sample &)> &change) {
    Sample stored = sample("autoawq");
    change(stored);
    return refusal([&] { stored.open(); });
  };
  EXPECT_THAT(refusalAfter([](Sample &s) { s.format.scheme = StoredFormat::Scheme::Gptq; }),
              HasSubstr("codes has shape [96, 4]; expected [12, 32]"));
  EXPECT_THAT(refusalAfter([](Sample &s) { s.format.group = 64; }),
              HasSubstr("scales has shape [3, 32]; expected [2, 32]"));
  EXPECT_THAT(refusalAfter([](Sample &s) { s.tensors[2].type = ElementType::F32; }),
              HasSubstr("zero points has type f32; expected i32"));
  EXPECT_THAT(refusalAfter([](Sample &s) { s.tensors[1].type.reset(); }),
              HasSubstr("scales has type F16, which is not supported"));
  EXPECT_THAT(refusalAfter([](Sample &s) { s.tensors.pop_back(); }),
              HasSubstr("needs 3 tensors, found 2"));
}

TEST_F(StoredMatrixTest, RefusesRowsThatItLacks) {
  Sample stored = sample("autoawq");
  std::vector<Row> rows(2);
  for (int64_t first : {-1, 31})
    EXPECT_THAT(refusal([&] { stored.open().read(first, rows); }), HasSubstr("has 32 rows"));
}

TEST_F(StoredMatrixTest, FormatsSurviveTheirText) {
  for (const auto &[name, json] : formats.members())
    EXPECT_EQ(parse(toText(readStoredFormat(json))), readStoredFormat(json)) << name;
  EXPECT_EQ(toText(sample("gptqmodel-v2").format),
            R"({"scheme": "gptq_v2", "code": "int4", "rows": 16, "depth": 72, "group": 128, )"
            R"("group_rows": 1, "zeros": true, "reordered": false})");
}

TEST(StoredFormatTest, NamesItsCodes) {
  for (Code code : {Code::Int4, Code::Int8, Code::Fp8})
    EXPECT_EQ(parseCode(toString(code)), code);
  EXPECT_EQ(parseCode("int3"), std::nullopt);
}

TEST(StoredFormatTest, RefusesMembersThatDisagree) {
  const std::pair<std::string, std::string> cases[] = {
      {R"("gguf", "code": "int4", "group": 32)", "scheme: expected one of gptq, gptq_v2, awq"},
      {R"("gptq", "code": "int3", "group": 32)", "code: expected one of int4, int8, fp8"},
      {R"("gptq", "code": "int4", "group": 0)", "group: expected an integer from 1"},
      {R"("gptq", "code": "int4", "group": 48)", "a multiple of 32, or a whole row of 99"},
      {R"("gptq", "code": "fp8", "group": 32)", "gptq has no fp8 codes"},
      {R"("awq", "code": "int8", "group": 32)", "awq has no int8 codes"},
      {R"("fp8", "code": "int8", "group": 32)", "fp8 has no int8 codes"},
      {R"("fp8", "code": "fp8", "group": 32, "zeros": true)", "no zero points"},
      {R"("gptq", "code": "int4", "group": 32, "group_rows": 2)", "group_rows to be 1"},
      {R"("awq", "code": "int4", "group": 32, "reordered": true)", "cannot be reordered"},
      {R"("matmul_nbits", "code": "int4", "group": 99)", "no whole number of bytes"},
      {R"("gptq", "code": "int4", "group": 32, "bits": 4)", "bits: unknown key"},
  };
  for (const auto &[members, message] : cases)
    EXPECT_THAT(refusal([&] { parse(R"({"rows": 8, "depth": 99, "scheme": )" + members + "}"); }),
                AllOf(HasSubstr("graph.json: "), HasSubstr(message)));
  EXPECT_THAT(refusal([] { StoredFormat().check(); }), HasSubstr("rows is 0"));
}

TEST(StoredFormatTest, ChecksTensorsWithoutTheirBytes) {
  using enum ElementType;
  StoredFormat format =
      parse(R"({"scheme": "fp8", "code": "fp8", "rows": 6, "depth": 64, "group": 64})");
  auto check = [&](std::vector<StoredFormat::Tensor> tensors) { format.checkTensors(tensors); };
  EXPECT_NO_THROW(check({{U8, {6, 64}}, {BF16, {6}}}));
  EXPECT_THAT(refusal([&] { check({{U8, {6, 64}}}); }),
              HasSubstr("expected 2 tensors (codes, scales), found 1"));
  EXPECT_THAT(refusal([&] { check({{U8, {6, 64}}, {F64, {6, 1}}}); }),
              HasSubstr("scales has type f64; expected bf16, f16 or f32"));
  EXPECT_THAT(refusal([&] { check({{U8, {6, 64}}, {F32, {}}}); }),
              HasSubstr("scales has shape []; expected [6, 1]"));
}

} // namespace
} // namespace mpk::quant
