/* What the C examples share: their command line, and a blunt way with errors. */

#ifndef MPK_TOOLS_EXAMPLES_COMMON_H
#define MPK_TOOLS_EXAMPLES_COMMON_H

#include <mpk/compiler.h>
#include <stdio.h>
#include <stdlib.h>

enum { kLongestPrompt = 256, kNewTokens = 8, kFirstPrompt = 4 };

static inline void check(mpk_status status) {
  if (status == MPK_OK)
    return;
  fprintf(stderr, "%s\n", mpk_last_error());
  exit((int)status);
}

#ifdef WITHOUT_COMPILER
/* With libmpk_runtime, MODEL must be an artifact. */
static inline void makeModule(const char *path, mpk_device *device, mpk_module **module) {
  (void)device;
  FILE *file = fopen(path, "rb");
  long size = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
  void *bytes = size > 0 && fseek(file, 0, SEEK_SET) == 0 ? malloc((size_t)size) : NULL;
  if (!bytes || fread(bytes, (size_t)size, 1, file) != 1) {
    fprintf(stderr, "cannot read %s\n", path);
    exit(2);
  }
  check(mpk_module_load(bytes, (size_t)size, module));
  free(bytes);
  fclose(file);
}
#else
static inline void makeModule(const char *path, mpk_device *device, mpk_module **module) {
  mpk_compile_options options = {.size = sizeof options, .path = path, .device = device};
  check(mpk_compile(&options, module));
}
#endif

/* The weights are in argv[2], and the prompts start at argv[kFirstPrompt]. */
static inline void openAndCompile(int argc, char **argv, mpk_device **device, mpk_module **module) {
  if (argc <= kFirstPrompt) {
    fprintf(stderr, "usage: %s MODEL WEIGHTS cuda|virtual 1,2,3...\n", argv[0]);
    exit(2);
  }
  mpk_device_options deviceOptions = {.size = sizeof deviceOptions, .name = argv[3]};
  check(mpk_device_open(&deviceOptions, device));
  makeModule(argv[1], *device, module);
}

/* Returns how many there are. */
static inline int32_t parseIds(const char *text, int32_t ids[kLongestPrompt]) {
  int32_t count = 0;
  for (char *end = NULL; count < kLongestPrompt; text = end + 1) {
    ids[count++] = (int32_t)strtol(text, &end, 10);
    if (end == text || (*end != ',' && *end != '\0'))
      break;
    if (*end == '\0')
      return count;
  }
  fprintf(stderr, "a prompt is up to %d token ids, such as 1,2,3\n", kLongestPrompt);
  exit(2);
}

#endif
