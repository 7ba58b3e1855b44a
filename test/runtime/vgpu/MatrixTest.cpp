// The layouts here are the formulas of the PTX ISA, sections 9.7.14.5.6 to 9.7.14.5.8
// and 9.7.14.5.15.

#include "test/runtime/vgpu/Cases.h"

#include <cmath>
#include <random>

namespace mpk::test {
namespace {

struct Shape {
  std::string type;
  int depth;

  std::string opcode() const {
    return fmt::format("mma.sync.aligned.m16n8k{0}.row.col.f32.{1}.{1}.f32", depth, type);
  }
  int perRegister() const { return type == "tf32" ? 1 : 2; }
  int registersOfB() const { return depth / 4 / perRegister(); }

  /// For tf32, the bits that the instruction must ignore are set.
  U32 encode(float value) const {
    return type == "tf32" ? bitsOf(value) | 0x1fff
                          : (type == "f16" ? kHalf : kBrain).nearest(value);
  }

  /// The row and column of a lane's element `i`.
  std::pair<int, int> placeInA(int groupId, int inGroup, int i) const {
    if (type == "tf32")
      return {i == 0 || i == 2 ? groupId : groupId + 8, i < 2 ? inGroup : inGroup + 4};
    return {i < 2 || (i >= 4 && i < 6) ? groupId : groupId + 8,
            inGroup * 2 + (i & 1) + (i < 4 ? 0 : 8)};
  }
  std::pair<int, int> placeInB(int groupId, int inGroup, int i) const {
    if (type == "tf32")
      return {i == 0 ? inGroup : inGroup + 4, groupId};
    return {inGroup * 2 + (i & 1) + (i < 2 ? 0 : 8), groupId};
  }
  static std::pair<int, int> placeInC(int groupId, int inGroup, int i) {
    return {i < 2 ? groupId : groupId + 8, inGroup * 2 + (i & 1)};
  }
};

const std::vector<Shape> kShapes = {{"bf16", 16}, {"bf16", 8}, {"f16", 16},
                                    {"f16", 8},   {"tf32", 8}, {"tf32", 4}};

struct Matrix {
  float &operator[](std::pair<int, int> place) { return values[place.first][place.second]; }
  std::array<std::array<float, 16>, 16> values = {};
};

/// Integers below 128, which every type holds, times a power of two within `spread`.
Matrix randomMatrix(std::mt19937 &random, int spread) {
  Matrix matrix;
  for (auto &row : matrix.values)
    for (float &value : row)
      value = std::ldexp(float(int(random() % 255) - 127), -int(random() % spread));
  return matrix;
}

std::string registers(int first, int count) {
  std::string list = fmt::format("{{r{}", first);
  for (int index = 1; index < count; ++index)
    list += fmt::format(", r{}", first + index);
  return list + "}";
}

Matrix multiply(const Shape &shape, Matrix a, Matrix b, Matrix c) {
  std::vector<std::array<U32, 12>> fragments(32);
  int per = shape.perRegister();
  for (int lane = 0; lane < 32; ++lane) {
    for (int i = 0; i < shape.depth / 2; ++i)
      fragments[lane][i / per] |= shape.encode(a[shape.placeInA(lane >> 2, lane % 4, i)])
                                  << 16 * (i % per);
    for (int i = 0; i < shape.depth / 4; ++i)
      fragments[lane][4 + i / per] |= shape.encode(b[shape.placeInB(lane >> 2, lane % 4, i)])
                                      << 16 * (i % per);
    for (int i = 0; i < 4; ++i)
      fragments[lane][8 + i] = bitsOf(c[Shape::placeInC(lane >> 2, lane % 4, i)]);
  }
  TestGpu gpu;
  CUdeviceptr out = gpu.allocate(32 * 16);
  std::string body =
      fmt::format(R"(
    mad.wide.u32 d0, lane, 48, in; mad.wide.u32 d1, lane, 16, out;
    ld.global.v4.b32 {0}, [d0]; ld.global.v4.b32 {1}, [d0+16]; ld.global.v4.b32 {2}, [d0+32];
    {3} {2}, {4}, {5}, {2};
    st.global.v4.b32 [d1], {2};)",
                  registers(0, 4), registers(4, 4), registers(8, 4), shape.opcode(),
                  registers(0, 2 * shape.registersOfB()), registers(4, shape.registersOfB()));
  gpu.check(gpu.launch(gpu.load(kernelWith(body)), {}, out, gpu.upload(fragments)));
  std::vector<float> sums = gpu.download<float>(out, 128);
  Matrix d;
  for (int index = 0; index < 128; ++index)
    d[Shape::placeInC(index / 16, index / 4 % 4, index % 4)] = sums[index];
  return d;
}

TEST(Matrix, MultipliesWithTheSpecifiedLayouts) {
  for (const Shape &shape : kShapes) {
    std::mt19937 random(shape.depth);
    Matrix a = randomMatrix(random, 1);
    Matrix b = randomMatrix(random, 1);
    Matrix c = randomMatrix(random, 1);
    Matrix expected;
    for (int row = 0; row < 16; ++row) {
      for (int column = 0; column < 8; ++column) {
        expected[{row, column}] = c[{row, column}];
        for (int k = 0; k < shape.depth; ++k)
          expected[{row, column}] += a[{row, k}] * b[{k, column}];
      }
    }
    forEachIsa(
        [&] { EXPECT_EQ(multiply(shape, a, b, c).values, expected.values) << shape.opcode(); });
  }
}

TEST(Matrix, RoundsAlikeWhateverTheHostAndTheOtherRowsAndColumns) {
  for (const Shape &shape : kShapes) {
    std::mt19937 random(shape.depth);
    Matrix a = randomMatrix(random, 14);
    Matrix b = randomMatrix(random, 14);
    Matrix c = randomMatrix(random, 14);
    Matrix first = multiply(shape, a, b, c);
    forEachIsa([&] { EXPECT_EQ(multiply(shape, a, b, c).values, first.values); });

    // Row 11 and column 5 move to the corner, amid NaN.
    Matrix poison;
    poison.values[0].fill(NAN);
    poison.values.fill(poison.values[0]);
    Matrix loneRow = poison;
    Matrix loneColumn = poison;
    loneRow.values[0] = a.values[11];
    for (int k = 0; k < 16; ++k)
      loneColumn.values[k][0] = b.values[k][5];
    poison.values[0][0] = c.values[11][5];
    EXPECT_EQ(multiply(shape, loneRow, loneColumn, poison).values[0][0], first.values[11][5]);
  }
}

std::string loadOpcode(int count, bool transposes) {
  return fmt::format("ldmatrix.sync.aligned.m8n8.x{}{}.shared.b16", count,
                     transposes ? ".trans" : "");
}

/// Each 16-bit element of shared memory holds its own index. Lane l names row 5l mod 32, unless its
/// address is not needed: then that is invalid.
void checkLoad(int count, bool transposes, int matrix) {
  std::string body =
      fmt::format(R"(
    .shared .align 16 .b16 tile[256];
    mov.u32 r8, tile; mad.lo.u32 r9, lane, 16, r8; mad.lo.u32 r4, lane, 0x80008, 0x10000;
    add.u32 r5, r4, 0x20002; add.u32 r6, r4, 0x40004; add.u32 r7, r4, 0x60006;
    st.shared.v4.u32 [r9], {{r4, r5, r6, r7}}; bar.warp.sync -1;
    mul.lo.u32 r9, lane, 5; and.b32 r9, r9, 31; mad.lo.u32 r9, r9, 16, r8;
    setp.ge.u32 p0, lane, {}; @p0 mov.u32 r9, 3;
    {} {}, [r9];
    st.global.u32 [mine], r{};)",
                  8 * count, loadOpcode(count, transposes), registers(0, count), matrix);
  auto element = [&](U32 row, U32 column) {
    if (transposes)
      std::swap(row, column);
    return (8 * matrix + row) * 5 % 32 * 8 + column;
  };
  EXPECT_EQ(TestGpu().run(kernelWith(body)), tabulate(32,
                                                      [&](U32 lane) {
                                                        return element(lane / 4, lane % 4 * 2) |
                                                               element(lane / 4, lane % 4 * 2 + 1)
                                                                   << 16;
                                                      }))
      << loadOpcode(count, transposes) << ", matrix " << matrix;
}

TEST(Matrix, LoadsWithTheSpecifiedLayout) {
  for (int count : {1, 2, 4})
    for (bool transposes : {false, true})
      for (int matrix = 0; matrix < count; ++matrix)
        forEachIsa([&] { checkLoad(count, transposes, matrix); });
}

std::string storeOpcode(int count, bool transposes) {
  return "st" + loadOpcode(count, transposes).substr(2);
}

TEST(Matrix, StoresWhatALoadGivesBack) {
  for (int count : {1, 2, 4}) {
    for (bool transposes : {false, true}) {
      std::string body = fmt::format(R"(
        .shared .align 16 .b16 tile[256];
        mul.lo.u32 r9, lane, 5; and.b32 r9, r9, 31; mov.u32 r8, tile; mad.lo.u32 r9, r9, 16, r8;
        setp.ge.u32 p0, lane, {}; @p0 mov.u32 r9, 3; mad.lo.u32 r0, lane, 0x20002, 0x10000;
        add.u32 r1, r0, 64; add.u32 r2, r0, 128; add.u32 r3, r0, 192;
        {} [r9], {}; bar.warp.sync -1; {} {}, [r9]; st.global.u32 [mine], r{};)",
                                     8 * count, storeOpcode(count, transposes), registers(0, count),
                                     loadOpcode(count, transposes), registers(4, count), 3 + count);
      EXPECT_EQ(TestGpu({.checking = vgpu::Checking()}).run(kernelWith(body)),
                tabulate(32, [&](U32 lane) { return lane * 0x20002 + 0x10000 + 64 * (count - 1); }))
          << storeOpcode(count, transposes);
    }
  }
}

} // namespace

std::vector<std::string> matrixOpcodes() {
  std::vector<std::string> opcodes = {loadOpcode(4, true), storeOpcode(4, true)};
  for (const Shape &shape : kShapes)
    opcodes.push_back(shape.opcode());
  return opcodes;
}

} // namespace mpk::test
