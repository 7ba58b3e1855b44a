#include <cooperative_groups.h>

/// In each round, every thread adds to its word the word of a thread in the next block. `words`
/// has room for two generations.
extern "C" __global__ void test(unsigned *words, unsigned long long rounds) {
  cooperative_groups::grid_group grid = cooperative_groups::this_grid();
  unsigned count = grid.size();
  unsigned self = grid.thread_rank();
  for (unsigned round = 0; round < rounds; ++round) {
    const unsigned *from = words + round % 2 * count;
    unsigned *to = words + (round + 1) % 2 * count;
    to[self] = 3 * from[self] + from[(self + blockDim.x + 1) % count];
    grid.sync();
  }
}
