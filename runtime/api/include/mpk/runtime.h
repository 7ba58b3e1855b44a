/* Runs compiled models. docs/embedding.md is the guide.
 *
 * - A call that fails returns another status than MPK_OK, and changes nothing unless it says so.
 * - An options struct starts with its own size. Zero it, set `size`, then set what you need: zero
 *   is always the default. A null pointer to options means all defaults.
 * - What a call is given is copied or done with when it returns, except borrowed tensors' data.
 * - Handles may be destroyed in any order, and null is ignored. Different handles may be used from
 *   different threads at once. So may one device, module or engine, but not one model.
 * - In a process that was forked while a device was open, calls fail and destroying does nothing.
 */

#ifndef MPK_RUNTIME_H
#define MPK_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#define MPK_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(readability-identifier-naming,modernize-*,performance-enum-size): this is C. */

typedef enum mpk_status {
  MPK_OK = 0,
  /* The GPU, the compiler or a run failed, or a schedule is not safe. */
  MPK_FAILED = 1,
  /* The call, or a file or tensor that it names, is wrong or not supported. */
  MPK_BAD_INPUT = 2
} mpk_status;

/* Why this thread's latest failed call failed. Valid until its next one does. */
MPK_API const char *mpk_last_error(void);
/* The same for a command line's users: it names an option `--max-rows`, and not `max_rows`. */
MPK_API const char *mpk_last_error_with_flags(void);

typedef enum mpk_dtype {
  MPK_BF16 = 1,
  MPK_F16 = 2,
  MPK_F32 = 3,
  MPK_I32 = 4,
  MPK_I64 = 5,
  MPK_F64 = 6,
  /* A byte that is 0 or 1. */
  MPK_BOOL = 7,
  MPK_I8 = 8,
  MPK_I16 = 9,
  MPK_U8 = 10,
  MPK_U16 = 11,
  MPK_U32 = 12,
  MPK_U64 = 13
} mpk_dtype;

#define MPK_MAX_RANK 8

typedef struct mpk_tensor {
  /* Needed only where tensors bind by name. */
  const char *name;
  /* A device pointer. On the virtual GPU that is an ordinary host pointer. */
  void *data;
  /* An mpk_dtype. */
  int32_t dtype;
  int32_t rank;
  int64_t shape[MPK_MAX_RANK];
  /* In elements. All zero for a dense, row-major tensor. */
  int64_t strides[MPK_MAX_RANK];
} mpk_tensor;

/* Devices */

typedef struct mpk_device mpk_device;

typedef struct mpk_device_options {
  size_t size;
  /* "cuda" (the default: the first usable GPU), "cuda:N", "virtual", or "virtual:N" for further
   * virtual GPUs. */
  const char *name;
  /* A CUcontext on that GPU, which must outlive all handles. Default: its primary context. */
  void *context;
  /* What the virtual GPU is: a target's name or file. Default: "h100". */
  const char *target;
  /* The virtual GPU checks every access for races. */
  int32_t sanitize;
  /* Optional, with `sanitize`: the seed of the order in which warps run. Default: 1. */
  const uint64_t *interleaving;
} mpk_device_options;

MPK_API mpk_status mpk_device_open(const mpk_device_options *options, mpk_device **device);
MPK_API void mpk_device_destroy(mpk_device *device);

/* Its texts are valid for as long as the device. */
typedef struct mpk_device_info {
  size_t size;
  /* "cuda:N", "virtual" or "virtual:N". */
  const char *name;
  /* Why mpk_device_choose found no real GPU for "auto", or else empty. */
  const char *fallback_reason;
  int64_t free_bytes;
} mpk_device_info;

/* Set `info->size` first. */
MPK_API mpk_status mpk_device_get_info(const mpk_device *device, mpk_device_info *info);

/* Memory for programs that have no allocator of their own. It lasts until it is freed or the device
 * is destroyed. The copies have landed when they return, and do not wait for other streams. On a
 * real GPU, allocating and freeing may wait for the slice of each running engine to end. */
MPK_API mpk_status mpk_device_allocate(mpk_device *device, size_t bytes, void **data);
MPK_API mpk_status mpk_device_free(mpk_device *device, void *data);
MPK_API mpk_status mpk_device_write(mpk_device *device, void *to, const void *from, size_t bytes);
MPK_API mpk_status mpk_device_read(mpk_device *device, void *to, const void *from, size_t bytes);

/* Modules: compiled models, with no weights, addresses or cache size. */

typedef struct mpk_module mpk_module;

/* From the bytes of an .mpk file. One from another release may need mpk_compile instead. */
MPK_API mpk_status mpk_module_load(const void *bytes, size_t size, mpk_module **module);
/* Writes an .mpk file. After a failure, an existing file is whole. It refuses to replace part of a
 * model, or a file other than an artifact that mpkc has read in this process. */
MPK_API mpk_status mpk_module_save(const mpk_module *module, const char *path);
/* Whether mpk_module_save may write there, so that nothing is compiled in vain. */
MPK_API mpk_status mpk_module_check_save(const char *path);
MPK_API void mpk_module_destroy(mpk_module *module);

typedef struct mpk_module_info {
  size_t size;
  int64_t workers;
  int64_t max_rows;
  int64_t max_context;
  int64_t page_size;
  /* Token ids are below this. 0 for a network, which has neither tokens nor a cache. */
  int64_t vocabulary;
  int64_t weight_bytes;
  /* What a model takes beside its weights, its cache and a rotary table for its positions. */
  int64_t workspace_bytes;
  int64_t cache_bytes_per_position;
  /* A sequence of more positions than this uses other rotary frequencies, or 0 if none does. */
  int64_t short_context;
  /* The GPUs that run it together. All sizes here, and all tensors' shapes, are those of one. */
  int64_t tensor_parallel;
  /* The part of workspace_bytes that the other GPUs must reach: see mpk_model_connect. */
  int64_t peer_workspace_bytes;
  /* The option of that name. */
  int64_t max_batch;
  /* What `mpkc compile --json` prints. This and the next are valid for as long as the module. */
  const char *statistics_json;
  /* What may make this module's results NaN or infinite, in words for a user. */
  const char *not_finite_causes;
  /* The most rows in a step of prompts: the option prefill_chunk, but at least max_rows. */
  int64_t prompt_rows;
} mpk_module_info;

/* Set `info->size` first. */
MPK_API mpk_status mpk_module_get_info(const mpk_module *module, mpk_module_info *info);

typedef enum mpk_tensor_role {
  MPK_INPUTS = 0,
  MPK_OUTPUTS = 1,
  /* Those that can be borrowed, which quantised matrices cannot. */
  MPK_WEIGHTS = 2,
  /* Keys, then values, for each layer in turn: [pages, page_size, KV heads, head size]. */
  MPK_CACHES = 3
} mpk_tensor_role;

/* The names, types and shapes of one mpk_tensor_role, valid for as long as the module. An extent
 * of -1 is the caller's to choose. */
MPK_API mpk_status mpk_module_get_tensors(const mpk_module *module, int32_t role,
                                          const mpk_tensor **tensors, size_t *count);

/* Opens a device for each of the module's tensor_parallel ranks, which `count` must equal. Here the
 * name may also be a list, "cuda:N,M", or "auto", the default. "cuda" takes the first GPUs that fit
 * the module, and "auto" falls back on virtual ones, which are like the module's target. It takes
 * no `context` and no `target`. With a null module, it only checks the options. */
MPK_API mpk_status mpk_device_choose(const mpk_device_options *options, const mpk_module *module,
                                     mpk_device **devices, size_t count);

/* How many of the `wanted` positions of a cache fit in the device's free memory beside a copy of
 * the weights. Both are counted in whole pages. */
MPK_API mpk_status mpk_module_fit_cache(const mpk_module *module, mpk_device *device,
                                        int64_t wanted, int64_t *positions);

/* The name under which a model borrows the tensor that a framework calls `name`, or NULL if it has
 * no use for that tensor. It is valid for as long as the module. */
MPK_API mpk_status mpk_module_find_weight(const mpk_module *module, const char *name,
                                          const char **found);

/* Layers with the same window form a cache group, which has its own pages and block table. */
typedef struct mpk_cache_info {
  size_t size;
  /* Groups count up from 0, in the order of their first layers. There are at most four. */
  int64_t group;
  /* A row reads at most so many positions of the group's caches, its own included. 0 is all. */
  int64_t window;
} mpk_cache_info;

/* For entry `index` of MPK_CACHES. Set `info->size` first. */
MPK_API mpk_status mpk_module_get_cache_info(const mpk_module *module, size_t index,
                                             mpk_cache_info *info);

/* Models: a module bound to weights and a KV cache on a device. */

typedef struct mpk_model mpk_model;

typedef struct mpk_model_options {
  size_t size;
  /* Borrowed in place, by name. Projections may be fused into one tensor, as docs/embedding.md
   * describes. A tensor that it must repack or rearrange is refused, and so is one of another
   * model, such as a further layer's. Other names that it does not use are passed over. A bias or a
   * head that it does not use is read during this call. */
  const mpk_tensor *weights;
  size_t weight_count;
  /* A checkpoint folder, a safetensors file or an ONNX file, from which all other weights are
   * copied or derived. */
  const char *weights_path;
  /* Borrowed, in the order and the logical shape of MPK_CACHES, with any strides but the last.
   * A cache group with a window may have fewer pages than the others. */
  const mpk_tensor *caches;
  size_t cache_count;
  /* Without `caches`, the positions of a cache that the model owns. Default: max_context, or what
   * fits in free memory. */
  int64_t cache_positions;
  /* Which of the module's tensor_parallel GPUs this is. It decides the share of the weights. */
  int64_t rank;
  /* A launch fails once a task has waited this long. Default: 10,000. Under a watchdog, at most
   * 1,000. */
  int64_t timeout_ms;
} mpk_model_options;

/* Proves the module's schedule safe, and does all the allocating that launches will need. */
MPK_API mpk_status mpk_model_create(mpk_device *device, const mpk_module *module,
                                    const mpk_model_options *options, mpk_model **model);
/* Its launches must have finished. Freeing its memory may wait for running engines' slices to end.
 */
MPK_API void mpk_model_destroy(mpk_model *model);

/* With tensor_parallel, one of these two comes before any launch. Every rank must then be given the
 * same launches, with the same data. Once one has refused a step or timed out, all fail until they
 * are connected or joined again. No rank may be running at either call.
 *
 * For a process on each GPU: workspaces[i] is peer_workspace_bytes on rank i's GPU, at a multiple
 * of 16 and at the address by which this model's GPU reaches it. They are borrowed. The call clears
 * this rank's, so no rank may launch until all have returned from it. */
MPK_API mpk_status mpk_model_connect(mpk_model *model, void *const *workspaces, size_t count);
/* For one process: the models of one module, in order of rank. It enables peer access and makes the
 * workspaces. An engine on any of them then drives all, and none is freed until all are destroyed.
 * Only the same models can be joined again. */
MPK_API mpk_status mpk_model_join(mpk_model *const *models, size_t count);

/* The graph level: one launch on `stream`, a CUstream, with each input and output bound by name.
 * A network needs all of them, dense, and no output may overlap another tensor.
 * A decoder takes up to max_rows "tokens" as a new sequence, in the first pages of a cache that the
 * model owns. On the virtual GPU, `stream` is null and the launch is over when this returns, unless
 * it has peers to wait for. */
MPK_API mpk_status mpk_model_run(mpk_model *model, const mpk_tensor *tensors, size_t count,
                                 void *stream);

/* The log-probabilities of the `count` tokens after position `first` of a text. It waits for a step
 * for each max_rows of them. A text's calls must go in order from position 0,
 * since the model's own cache holds what came before. Both lists are in host memory. It drives all
 * ranks of joined models. If it fails, `logprobs` may have been written in part. */
MPK_API mpk_status mpk_model_score(mpk_model *model, const int32_t *tokens, size_t length,
                                   size_t first, size_t count, double *logprobs);

/* Temperature, then top-k, then top-p. Of equal logits, the lower token ranks first. */
typedef struct mpk_sampling {
  /* 0 is greedy, whatever the other members are. */
  float temperature;
  /* 0 and 1 keep all. */
  float top_p;
  /* 0 keeps all. */
  int64_t top_k;
  /* A token's random numbers depend on this and on its position alone. */
  uint64_t seed;
} mpk_sampling;

/* The step level. All data is read on the device. Lists of integers are dense, and int32 or int64.
 * Sequences and rows are at most 64 and max_rows, padding included, unless is_prompt is set. */
typedef struct mpk_step {
  size_t size;
  /* [rows] */
  const mpk_tensor *token_ids;
  /* In place of token_ids: [rows, hidden size], of the embedding table's type. They are taken as
   * they are, so multiply them by any scale that the model gives its table. */
  const mpk_tensor *embeddings;
  /* [sequences + 1]: sequence i has the rows from entry i to entry i + 1. Later rows are padding.
   */
  const mpk_tensor *query_starts;
  /* [sequences]: with this step's rows. */
  const mpk_tensor *sequence_lengths;
  /* [rows], optional: by default, a sequence's rows are its last positions. */
  const mpk_tensor *positions;
  /* int32 [sequences, pages], or [pages] with block_table_starts. It serves all cache groups. */
  const mpk_tensor *block_table;
  /* [sequences] or longer, optional: where each sequence's pages start in the block table. */
  const mpk_tensor *block_table_starts;
  /* [rows], optional: page * page_size + offset, as the block table has it, or -1 for padding. */
  const mpk_tensor *slot_mapping;
  /* [outputs], optional: the rows to give results for. Default: the last of each sequence. */
  const mpk_tensor *output_rows;
  /* Optional, on the device: one for each output. Default: greedy. */
  const mpk_sampling *sampling;

  /* Give any of the results that the module has, and at least one. None may overlap another. The
   * result for a padding row means nothing. */
  /* float32 [outputs, vocabulary] */
  const mpk_tensor *logits;
  /* [outputs] */
  const mpk_tensor *tokens;
  /* float32, bfloat16 or float16 [outputs, hidden size], after the final norm. The module must be
   * compiled with keep_hidden_states, or with hidden_states for these alone. */
  const mpk_tensor *hidden_states;

  /* In place of block_table: an array of one for each cache group, all with the same shape and
   * strides. slot_mapping then follows the first. */
  const mpk_tensor *block_tables;
  size_t block_table_count;

  /* Others of the module's MPK_OUTPUTS, each with its name: float32, bfloat16 or float16
   * [outputs, width]. */
  const mpk_tensor *named_outputs;
  size_t named_output_count;

  /* Not 0 if all rows are of prompts. There may then be up to prompt_rows of them, and a sequence's
   * padding must lie before or after its other rows. Outputs are still at most max_rows. */
  int64_t is_prompt;
} mpk_step;

/* Whether mpk_model_step would take these types and shapes. It calls no driver function. */
MPK_API mpk_status mpk_model_check_step(const mpk_model *model, const mpk_step *step);
/* One launch on `stream` and no other driver call, if the device's context is current, so a CUDA
 * graph can capture it. A model's launches must not overlap. A step whose data is wrong writes
 * neither cache nor results, and later steps run as usual, unless the model has peers: see
 * mpk_model_status. On the virtual GPU, `stream` is null and the step is over when this returns,
 * unless it has peers to wait for. */
MPK_API mpk_status mpk_model_step(mpk_model *model, const mpk_step *step, void *stream);
/* Waits for `stream`, and reports the first fault of any launch since the last call. A decoder's
 * result that is NaN or has an infinite greatest logit is one. After a wait in the kernel has timed
 * out, launches do nothing until this has reported it. With peers, they do nothing until
 * mpk_model_connect or mpk_model_join. */
MPK_API mpk_status mpk_model_status(mpk_model *model, void *stream);

/* The engine level: requests in, tokens out. */

typedef struct mpk_engine mpk_engine;

typedef struct mpk_engine_options {
  size_t size;
  /* Requests that run at once, up to 64. Default: max_rows. Those that find no row wait. */
  int64_t max_batch;
  /* Rows in a step of prompts, up to prompt_rows. Default: the module's option of this name. */
  int64_t prefill_chunk;
  /* The kernel leaves the GPU with the first step after this long, and the next poll launches it
   * again. That bounds what other kernels, frees and device-wide waits wait for. Default: 100.
   * Under a watchdog, at most 250. */
  int64_t slice_ms;
} mpk_engine_options;

/* The model's whole cache becomes the engine's pool of pages. Until the engine is destroyed, the
 * model takes no other launch. */
MPK_API mpk_status mpk_engine_create(mpk_model *model, const mpk_engine_options *options,
                                     mpk_engine **engine);
/* Cancels what is left, and waits for the kernel to leave. Events that were not taken go with it:
 * to have them, cancel the open requests and poll until none is open. */
MPK_API void mpk_engine_destroy(mpk_engine *engine);

typedef struct mpk_request {
  size_t size;
  /* Host memory, as are the stop tokens. */
  const int32_t *prompt;
  size_t prompt_length;
  /* At least 1. A request takes pages as it grows, so a large value makes nobody wait. */
  int64_t max_tokens;
  const int32_t *stop_tokens;
  size_t stop_token_count;
  mpk_sampling sampling;
  /* Optional, on the device (that of rank 0): dense float32 [max_tokens, vocabulary], whose row i
   * chose token i. It is borrowed until the request's last event, and a row can be read once its
   * token has come. One SM copies each row, which slows the step for all. */
  const mpk_tensor *logits;
} mpk_request;

/* These three say what mpk_engine_create and mpk_engine_submit would refuse whatever the size of
 * the cache, before any weights are loaded. They do not look at `logits`. */
MPK_API mpk_status mpk_sampling_check(const mpk_sampling *sampling);
MPK_API mpk_status mpk_module_check_engine(const mpk_module *module,
                                           const mpk_engine_options *options);
MPK_API mpk_status mpk_module_check_request(const mpk_module *module, const mpk_request *request);

/* Never waits: a request for which there is no room yet is queued. One that can never fit is
 * refused. Ids count up from 0. */
MPK_API mpk_status mpk_engine_submit(mpk_engine *engine, const mpk_request *request, int64_t *id);
/* Its last event still comes, at once if it was waiting. Cancelling a request that has ended does
 * nothing. */
MPK_API mpk_status mpk_engine_cancel(mpk_engine *engine, int64_t id);

typedef enum mpk_event_kind {
  MPK_TOKEN = 0,
  /* Each request ends with one of these. A stop token has come as a token before. */
  MPK_STOPPED = 1,
  MPK_LENGTH_REACHED = 2,
  MPK_CANCELLED = 3,
  /* A weight is not finite, or without `precise`, a value has overflowed float16. */
  MPK_LOGITS_NOT_FINITE = 4,
  MPK_ENGINE_FAILED = 5
} mpk_event_kind;

typedef struct mpk_event {
  int64_t request;
  /* An mpk_event_kind. */
  int32_t kind;
  int32_t token;
} mpk_event;

/* Takes up to `capacity` events, waiting up to `timeout_ms` (or, if negative, for as long as it
 * takes) for the first. It returns at once if no request is open. It also launches the kernel again
 * where that has left, so keep calling it. If it fails, all open requests end with
 * MPK_ENGINE_FAILED in later calls, and the engine takes new ones. */
MPK_API mpk_status mpk_engine_poll(mpk_engine *engine, mpk_event *events, size_t capacity,
                                   size_t *count, int32_t timeout_ms);

typedef struct mpk_engine_info {
  size_t size;
  /* Those whose last event has not been taken. */
  int64_t open_requests;
  /* Of the cache group with the most pages. Among equals, of the one with the fewest free. */
  int64_t pages;
  int64_t free_pages;
  int64_t launches;
} mpk_engine_info;

/* Set `info->size` first. */
MPK_API mpk_status mpk_engine_get_info(mpk_engine *engine, mpk_engine_info *info);

/* NOLINTEND(readability-identifier-naming,modernize-*,performance-enum-size) */

#ifdef __cplusplus
}
#endif

#endif
