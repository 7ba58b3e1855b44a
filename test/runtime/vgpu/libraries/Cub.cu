// CUB's collectives. The test appends a KERNEL line for each type, size and algorithm.

#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>

struct Larger {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return a < b ? b : a;
  }
};

constexpr int kMostThreads = 128;

/// The sum, the maximum, and the sum of all but the last three, of each group of `Lanes` threads.
template <typename T, int Lanes>
__device__ void warpReduce(T *out, const T *in) {
  using Reduce = cub::WarpReduce<T, Lanes>;
  __shared__ typename Reduce::TempStorage storage[3][kMostThreads / Lanes];
  int group = threadIdx.x / Lanes;
  T value = in[threadIdx.x];
  T sum = Reduce(storage[0][group]).Sum(value);
  T largest = Reduce(storage[1][group]).Reduce(value, Larger());
  T partial = Reduce(storage[2][group]).Sum(value, Lanes - 3);
  if (threadIdx.x % Lanes == 0) {
    out[3 * group] = sum;
    out[3 * group + 1] = largest;
    out[3 * group + 2] = partial;
  }
}

/// The same of a block.
template <typename T, int Threads, cub::BlockReduceAlgorithm Algorithm>
__device__ void blockReduce(T *out, const T *in) {
  using Reduce = cub::BlockReduce<T, Threads, Algorithm>;
  __shared__ typename Reduce::TempStorage storage;
  T value = in[threadIdx.x];
  T sum = Reduce(storage).Sum(value);
  __syncthreads();
  T largest = Reduce(storage).Reduce(value, Larger());
  __syncthreads();
  T partial = Reduce(storage).Sum(value, Threads - 3);
  if (threadIdx.x == 0) {
    out[0] = sum;
    out[1] = largest;
    out[2] = partial;
  }
}

/// For each thread: its group's exclusive sum, inclusive maximum, and total.
template <typename T, int Lanes>
__device__ void warpScan(T *out, const T *in) {
  using Scan = cub::WarpScan<T, Lanes>;
  __shared__ typename Scan::TempStorage storage[2][kMostThreads / Lanes];
  int group = threadIdx.x / Lanes;
  T value = in[threadIdx.x];
  T *mine = out + 3 * threadIdx.x;
  Scan(storage[0][group]).ExclusiveSum(value, mine[0], mine[2]);
  Scan(storage[1][group]).InclusiveScan(value, mine[1], Larger());
}

/// The same of a block.
template <typename T, int Threads, cub::BlockScanAlgorithm Algorithm>
__device__ void blockScan(T *out, const T *in) {
  using Scan = cub::BlockScan<T, Threads, Algorithm>;
  __shared__ typename Scan::TempStorage storage;
  T value = in[threadIdx.x];
  T *mine = out + 3 * threadIdx.x;
  Scan(storage).ExclusiveSum(value, mine[0], mine[2]);
  __syncthreads();
  Scan(storage).InclusiveScan(value, mine[1], Larger());
}

#define KERNEL(name, T, function, ...)                                                             \
  extern "C" __global__ void name(T *out, const T *in) { function<T, __VA_ARGS__>(out, in); }
