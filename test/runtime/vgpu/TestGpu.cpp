#include "test/runtime/vgpu/TestGpu.h"

#include "support/Error.h"

namespace mpk::test {

std::string kernelWith(const std::string &body, const std::string &declarations,
                       const std::string &bounds) {
  return ".version 9.0\n.target sm_90\n.address_size 64\n" + declarations +
         "\n.visible .entry test(.param .u64 first, .param .u64 second) " + bounds + R"( {
  .reg .b32 tid, lane, block, r<16>; .reg .b64 out, in, mine, d<8>; .reg .pred p<4>;
  ld.param.u64 out, [first]; ld.param.u64 in, [second];
  mov.u32 tid, %tid.x; mov.u32 lane, %laneid; mov.u32 block, %ctaid.x; mov.u32 r0, %ntid.x;
  mad.lo.u32 r0, block, r0, tid; mad.wide.u32 mine, r0, 4, out;
)" + body +
         "\n}\n";
}

TestGpu::TestGpu(const vgpu::DeviceSpec &spec)
    : TestGpu(vgpu::virtualDriver(), vgpu::deviceOrdinal(spec)) {}

TestGpu::TestGpu(const Driver &driver, CUdevice device) : driver(driver), device(device) {
  CUcontext context = nullptr;
  check(driver.primaryCtxRetain(&context, device));
  check(driver.ctxPushCurrent(context));
  check(driver.streamCreate(&stream, CU_STREAM_NON_BLOCKING));
}

TestGpu::~TestGpu() {
  driver.streamDestroy(stream);
  EXPECT_EQ(driver.ctxPopCurrent(nullptr), CUDA_SUCCESS);
  EXPECT_EQ(driver.primaryCtxRelease(device), CUDA_SUCCESS);
}

CUdeviceptr TestGpu::allocate(size_t bytes) const {
  CUdeviceptr address = 0;
  check(driver.memAlloc(&address, bytes));
  return address;
}

CUfunction TestGpu::load(const std::string &ptx) const {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  check(driver.moduleLoadDataEx(&module, ptx.c_str(), 0, nullptr, nullptr));
  check(driver.moduleGetFunction(&function, module, "test"));
  return function;
}

CUresult TestGpu::launch(CUfunction function, const Geometry &geometry, CUdeviceptr out,
                         U64 in) const {
  std::array<void *, 2> arguments = {&out, &in};
  const auto &[grid, block, sharedBytes, isCooperative] = geometry;
  if (isCooperative)
    return driver.launchCooperativeKernel(function, grid[0], grid[1], grid[2], block[0], block[1],
                                          block[2], sharedBytes, stream, arguments.data());
  return driver.launchKernel(function, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                             sharedBytes, stream, arguments.data(), nullptr);
}

std::vector<U32> TestGpu::run(const std::string &ptx, const Geometry &geometry, U64 in) const {
  size_t count = vgpu::volume(geometry.grid) * vgpu::volume(geometry.block);
  CUdeviceptr out = allocate(count * sizeof(U32));
  check(launch(load(ptx), geometry, out, in));
  return download(out, count);
}

std::string TestGpu::describe(CUresult result) const {
  try {
    check(result);
  } catch (const Failure &failure) {
    return failure.what();
  }
  return "success";
}

std::string failureOf(const std::string &ptx, const Geometry &geometry) {
  try {
    TestGpu().run(ptx, geometry);
  } catch (const Failure &failure) {
    return failure.what();
  }
  return "success";
}

void forEachIsa(const std::function<void()> &action) {
  for (const char *isa : {"baseline", "avx2", "avx512"}) {
    SCOPED_TRACE(isa);
    setenv("MPK_VGPU_ISA", isa, 1);
    action();
  }
  unsetenv("MPK_VGPU_ISA");
}

} // namespace mpk::test
