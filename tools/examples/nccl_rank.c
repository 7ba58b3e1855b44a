/* Tensor parallelism with a process for each GPU, where NCCL makes the symmetric memory. Start one
 * for each rank, with one ID_FILE that does not exist yet. The first prints the new tokens. */

#include "common.h"

#include <cuda_runtime_api.h>
#include <unistd.h>

/* NCCL 2.29's header uses this name as only C++ allows. */
typedef struct ncclMultimemHandle ncclMultimemHandle; // NOLINT(readability-identifier-naming)
#include <nccl_device/core.h>

enum { kMostRanks = 8, kMostPositions = kLongestPrompt + kNewTokens };

static void checkNccl(ncclResult_t result) {
  if (result == ncclSuccess)
    return;
  fprintf(stderr, "NCCL: %s\n", ncclGetErrorString(result));
  exit(1);
}

static void checkCuda(cudaError_t result) {
  if (result == cudaSuccess)
    return;
  fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(result));
  exit(1);
}

/* An engine would pass this through its own launcher. */
static ncclUniqueId shareId(const char *path, int rank) {
  ncclUniqueId id;
  if (rank == 0) {
    checkNccl(ncclGetUniqueId(&id));
    FILE *file = fopen(path, "wbx");
    if (file && fwrite(&id, sizeof id, 1, file) == 1 && fclose(file) == 0)
      return id;
  }
  for (int seconds = 0; rank != 0 && seconds < 600; ++seconds, sleep(1)) {
    FILE *file = fopen(path, "rb");
    size_t found = file ? fread(&id, sizeof id, 1, file) : 0;
    if (file)
      fclose(file);
    if (found == 1)
      return id;
  }
  perror(path);
  exit(1);
}

/* `word` is device memory. */
static void meetAllRanks(ncclComm_t comm, int32_t *word) {
  checkNccl(ncclAllReduce(word, word, 1, ncclInt32, ncclMax, comm, NULL));
  checkCuda(cudaStreamSynchronize(NULL));
}

typedef struct Lists {
  int32_t token;
  int32_t queryStarts[2];
  int32_t length;
  int32_t pages[kMostPositions];
  int32_t chosen;
} Lists;

static mpk_tensor listAt(int32_t *data, int64_t length) {
  mpk_tensor list = {.data = data, .dtype = MPK_I32, .rank = 1, .shape = {length}};
  return list;
}

/* Every rank gives the same step, and gets the same token. */
static int32_t runStep(mpk_device *device, mpk_model *model, Lists *there, int32_t token,
                       int32_t position) {
  Lists lists = {.token = token, .queryStarts = {0, 1}, .length = position + 1};
  for (int32_t page = 0; page < kMostPositions; ++page)
    lists.pages[page] = page;
  mpk_tensor ids = listAt(&there->token, 1);
  mpk_tensor starts = listAt(there->queryStarts, 2);
  mpk_tensor lengths = listAt(&there->length, 1);
  mpk_tensor chosen = listAt(&there->chosen, 1);
  mpk_tensor table = {
      .data = there->pages, .dtype = MPK_I32, .rank = 2, .shape = {1, kMostPositions}};
  mpk_step step = {.size = sizeof step,
                   .token_ids = &ids,
                   .query_starts = &starts,
                   .sequence_lengths = &lengths,
                   .block_table = &table,
                   .tokens = &chosen};
  check(mpk_device_write(device, there, &lists, sizeof lists));
  check(mpk_model_step(model, &step, NULL));
  check(mpk_model_status(model, NULL));
  check(mpk_device_read(device, &lists.chosen, &there->chosen, sizeof lists.chosen));
  return lists.chosen;
}

int main(int argc, char **argv) {
  if (argc != 6) {
    fprintf(stderr, "usage: %s CHECKPOINT RANK RANKS ID_FILE 1,2,3\n", argv[0]);
    return 2;
  }
  int rank = (int)strtol(argv[2], NULL, 10);
  int ranks = (int)strtol(argv[3], NULL, 10);
  int32_t tokens[kMostPositions];
  int32_t promptLength = parseIds(argv[5], tokens);

  char name[32];
  snprintf(name, sizeof name, "cuda:%d", rank);
  mpk_device *device = NULL;
  mpk_device_options deviceOptions = {.size = sizeof deviceOptions, .name = name};
  check(mpk_device_open(&deviceOptions, &device));
  mpk_module *module = NULL;
  mpk_compile_options options = {
      .size = sizeof options, .path = argv[1], .device = device, .tensor_parallel = ranks};
  check(mpk_compile(&options, &module));
  mpk_model *model = NULL;
  mpk_model_options binding = {.size = sizeof binding,
                               .weights_path = argv[1],
                               .cache_positions = kMostPositions,
                               .rank = rank};
  check(mpk_model_create(device, module, &binding, &model));
  Lists *lists = NULL;
  check(mpk_device_allocate(device, sizeof *lists, (void **)&lists));

  ncclComm_t comm = NULL;
  checkCuda(cudaSetDevice(rank));
  checkNccl(ncclCommInitRank(&comm, ranks, shareId(argv[4], rank), rank));
  mpk_module_info info = {.size = sizeof info};
  check(mpk_module_get_info(module, &info));
  size_t bytes =
      (info.peer_workspace_bytes / NCCL_WIN_REQUIRED_ALIGNMENT + 1) * NCCL_WIN_REQUIRED_ALIGNMENT;
  void *own = NULL;
  ncclWindow_t window = NULL;
  checkNccl(ncclMemAlloc(&own, bytes));
  checkNccl(ncclCommWindowRegister(comm, own, bytes, &window, NCCL_WIN_COLL_SYMMETRIC));
  /* A peer that loads and stores cannot reach leaves its pointer null, which mpkc refuses. */
  void *workspaces[kMostRanks] = {NULL};
  for (int peer = 0; peer < ranks; ++peer)
    checkNccl(ncclGetPeerDevicePointer(window, 0, peer, &workspaces[peer]));
  check(mpk_model_connect(model, workspaces, ranks));
  meetAllRanks(comm, &lists->chosen);

  for (int32_t position = 0; position + 1 < promptLength + kNewTokens; ++position) {
    int32_t chosen = runStep(device, model, lists, tokens[position], position);
    if (position + 1 < promptLength)
      continue;
    tokens[position + 1] = chosen;
    if (rank == 0)
      printf("%d\n", chosen);
  }

  /* Until then, a peer may still write to this rank's workspace. */
  meetAllRanks(comm, &lists->chosen);
  mpk_model_destroy(model);
  checkNccl(ncclCommWindowDeregister(comm, window));
  checkNccl(ncclMemFree(own));
  checkNccl(ncclCommDestroy(comm));
  mpk_module_destroy(module);
  mpk_device_destroy(device);
  return 0;
}
