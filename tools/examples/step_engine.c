/* The step level: a small engine with its own scheduler and paged KV cache. Two prompts run at a
 * time, in chunks beside each other's decode, and a sequence takes pages as it grows. */

#include "common.h"

#include <string.h>

enum { kSlots = 2, kChunk = 4, kMostPages = kLongestPrompt + kNewTokens };

typedef struct Sequence {
  int request;
  int32_t tokens[kLongestPrompt + kNewTokens];
  /* Of `length` tokens, `cached` have been through the model. A free request slot has a limit of 0.
   */
  int32_t length, cached, limit;
  int32_t pages[kMostPages];
  int32_t pageCount;
} Sequence;

/* One copy takes all of a step's lists to the device. */
typedef struct Lists {
  int32_t tokenIds[kSlots * kChunk];
  int32_t queryStarts[kSlots + 1];
  int32_t lengths[kSlots];
  int32_t blockTable[kSlots][kMostPages];
  int32_t chosen[kSlots];
} Lists;

typedef struct Server {
  mpk_device *device;
  mpk_model *model;
  Lists *onDevice;
  int32_t pageSize;
  int32_t freePages[kSlots * kMostPages];
  int32_t freeCount;
  Sequence slots[kSlots];
} Server;

static void bind(Server *server, const mpk_module *module, const char *weights) {
  mpk_module_info info = {.size = sizeof info};
  check(mpk_module_get_info(module, &info));
  server->pageSize = (int32_t)info.page_size;
  while (server->freeCount < kSlots * (kMostPages / server->pageSize + 1) &&
         server->freeCount < kSlots * kMostPages) {
    server->freePages[server->freeCount] = server->freeCount;
    ++server->freeCount;
  }

  const mpk_tensor *wanted = NULL;
  size_t count = 0;
  check(mpk_module_get_tensors(module, MPK_CACHES, &wanted, &count));
  mpk_tensor *caches = calloc(count, sizeof *caches);
  for (size_t i = 0; caches && i < count; ++i) {
    caches[i] = wanted[i];
    caches[i].shape[0] = server->freeCount;
    size_t bytes = caches[i].dtype == MPK_F32 ? 4 : 2;
    for (int axis = 0; axis < caches[i].rank; ++axis)
      bytes *= caches[i].shape[axis];
    check(mpk_device_allocate(server->device, bytes, &caches[i].data));
  }
  mpk_model_options options = {
      .size = sizeof options, .weights_path = weights, .caches = caches, .cache_count = count};
  check(mpk_model_create(server->device, module, &options, &server->model));
  free(caches);
  check(mpk_device_allocate(server->device, sizeof(Lists), (void **)&server->onDevice));
}

/* A free request slot is a sequence without rows, so every step has the same shapes, as it must to
 * be replayed from a CUDA graph. */
static void plan(Server *server, Lists *lists) {
  int32_t row = 0;
  for (int slot = 0; slot < kSlots; ++slot) {
    Sequence *sequence = &server->slots[slot];
    for (int rows = 0; rows < kChunk && sequence->cached < sequence->length; ++rows)
      lists->tokenIds[row++] = sequence->tokens[sequence->cached++];
    while (sequence->pageCount * server->pageSize < sequence->cached)
      sequence->pages[sequence->pageCount++] = server->freePages[--server->freeCount];
    memcpy(lists->blockTable[slot], sequence->pages, sizeof sequence->pages);
    lists->lengths[slot] = sequence->cached;
    lists->queryStarts[slot + 1] = row;
  }
}

static void runStep(const Server *server, Lists *lists) {
  Lists *there = server->onDevice;
  mpk_tensor ids = {
      .data = there->tokenIds, .dtype = MPK_I32, .rank = 1, .shape = {kSlots * kChunk}};
  mpk_tensor starts = {
      .data = there->queryStarts, .dtype = MPK_I32, .rank = 1, .shape = {kSlots + 1}};
  mpk_tensor lengths = {.data = there->lengths, .dtype = MPK_I32, .rank = 1, .shape = {kSlots}};
  mpk_tensor table = {
      .data = there->blockTable, .dtype = MPK_I32, .rank = 2, .shape = {kSlots, kMostPages}};
  mpk_tensor chosen = {.data = there->chosen, .dtype = MPK_I32, .rank = 1, .shape = {kSlots}};
  mpk_step step = {.size = sizeof step,
                   .token_ids = &ids,
                   .query_starts = &starts,
                   .sequence_lengths = &lengths,
                   .block_table = &table,
                   .tokens = &chosen};
  check(mpk_device_write(server->device, there, lists, sizeof *lists));
  check(mpk_model_step(server->model, &step, NULL));
  check(mpk_model_status(server->model, NULL));
  check(mpk_device_read(server->device, lists->chosen, there->chosen, sizeof lists->chosen));
}

/* Returns whether the sequence has ended. */
static int extend(Server *server, Sequence *sequence, int32_t token) {
  if (sequence->limit == 0 || sequence->cached < sequence->length)
    return 0;
  printf("%d: %d\n", sequence->request, token);
  sequence->tokens[sequence->length++] = token;
  if (sequence->length < sequence->limit)
    return 0;
  while (sequence->pageCount > 0)
    server->freePages[server->freeCount++] = sequence->pages[--sequence->pageCount];
  sequence->length = sequence->cached = sequence->limit = 0;
  return 1;
}

int main(int argc, char **argv) {
  static Server server;
  mpk_module *module = NULL;
  openAndCompile(argc, argv, &server.device, &module);
  bind(&server, module, argv[2]);

  for (int next = kFirstPrompt, open = argc - kFirstPrompt; open > 0;) {
    for (Sequence *slot = server.slots; slot < server.slots + kSlots && next < argc; ++slot)
      if (slot->limit == 0) {
        slot->request = next - kFirstPrompt;
        slot->length = parseIds(argv[next++], slot->tokens);
        slot->limit = slot->length + kNewTokens;
      }
    Lists lists;
    memset(&lists, 0, sizeof lists);
    plan(&server, &lists);
    runStep(&server, &lists);
    for (int slot = 0; slot < kSlots; ++slot)
      open -= extend(&server, &server.slots[slot], lists.chosen[slot]);
  }

  mpk_model_destroy(server.model);
  mpk_module_destroy(module);
  mpk_device_destroy(server.device);
  return 0;
}
