/* The engine level: submits each prompt, and prints tokens as the kernel makes them. */

#include "common.h"

int main(int argc, char **argv) {
  mpk_device *device = NULL;
  mpk_module *module = NULL;
  openAndCompile(argc, argv, &device, &module);

  mpk_model *model = NULL;
  mpk_engine *engine = NULL;
  mpk_model_options options = {
      .size = sizeof options, .weights_path = argv[2], .cache_positions = 1024};
  check(mpk_model_create(device, module, &options, &model));
  check(mpk_engine_create(model, NULL, &engine));

  for (int i = kFirstPrompt; i < argc; ++i) {
    int32_t prompt[kLongestPrompt];
    int64_t id = 0;
    mpk_request request = {.size = sizeof request, .prompt = prompt, .max_tokens = kNewTokens};
    request.prompt_length = parseIds(argv[i], prompt);
    check(mpk_engine_submit(engine, &request, &id));
  }

  int status = 0;
  for (int open = argc - kFirstPrompt; open > 0;) {
    mpk_event event;
    size_t count = 0;
    check(mpk_engine_poll(engine, &event, 1, &count, -1));
    if (event.kind == MPK_TOKEN) {
      printf("%d: %d\n", (int)event.request, event.token);
      fflush(stdout);
    } else {
      status |= event.kind != MPK_LENGTH_REACHED;
      --open;
    }
  }

  mpk_engine_destroy(engine);
  mpk_model_destroy(model);
  mpk_module_destroy(module);
  mpk_device_destroy(device);
  return status;
}
