/* Compiles models just in time. The conventions are those of mpk/runtime.h. */

#ifndef MPK_COMPILER_H
#define MPK_COMPILER_H

#include "mpk/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(readability-identifier-naming,modernize-*,performance-enum-size): this is C. */

/* A compile option by its name, which is that of mpkc's flag with underscores: {"max_rows", "8"}.
 */
typedef struct mpk_option {
  const char *name;
  const char *value;
} mpk_option;

typedef enum mpk_option_kind {
  /* "true", or "false", which is the same as leaving it out. */
  MPK_FLAG = 0,
  /* A whole number from 1. */
  MPK_COUNT = 1,
  /* One of a few words. */
  MPK_WORD = 2,
  /* A file's path, or the name of something built in. */
  MPK_FILE = 3
} mpk_option_kind;

/* Its texts are never freed. */
typedef struct mpk_option_info {
  size_t size;
  const char *name;
  /* An mpk_option_kind. */
  int64_t kind;
  /* What stands for the value in a usage line, such as "N". */
  const char *placeholder;
  const char *help;
} mpk_option_info;

/* These two list the options, for a program that offers them to its own users. Set `info->size`
 * first. */
MPK_API size_t mpk_option_count(void);
MPK_API mpk_status mpk_option_get_info(size_t index, mpk_option_info *info);
/* Whether there is such an option, and the value is of its kind. It opens no file. */
MPK_API mpk_status mpk_option_check(const mpk_option *option);

typedef struct mpk_dimension {
  const char *name;
  int64_t extent;
} mpk_dimension;

typedef enum mpk_form {
  /* A decoder if it takes a past and no dimension or constant is given, else a network. */
  MPK_ANY_FORM = 0,
  /* It generates, and has the step and engine levels. */
  MPK_DECODER = 1,
  /* It computes its own outputs from its own inputs, at the graph level. */
  MPK_NETWORK = 2
} mpk_form;

/* Both are optional. They are called by the thread that compiles, for as long as its source lasts.
 */
typedef struct mpk_observer {
  /* What a user may want to know, though nothing has failed. Options are named by their flags. */
  void (*remark)(void *context, const char *text);
  /* A long step begins, or with null, the latest that is still open ends. */
  void (*progress)(void *context, const char *step);
  void *context;
} mpk_observer;

/* An artifact keeps its own options where these are zero, and is compiled again from its graph if
 * they differ or it is from another release. */
typedef struct mpk_compile_options {
  size_t size;
  /* The model: a checkpoint folder, a config.json, an ONNX file, a JSON graph or an .mpk file. */
  const char *path;
  /* In place of `path`: the contents of such a file. */
  const void *source;
  size_t source_size;

  /* A target's name or file. Default: that of `device`, else the GPU present, else "h100". */
  const char *target;
  const mpk_device *device;
  /* The SMs to use. Default: all. */
  int64_t workers;
  /* Tokens in a step. Default and most: 64. */
  int64_t max_rows;
  /* Default: the model's. It costs no memory, and any shorter context runs on the same code. */
  int64_t max_context;
  /* Positions in a page of the KV cache. Default: 16. */
  int64_t page_size;
  /* A file from `mpkc tune`. */
  const char *tuning_path;
  /* For a config alone: the weights' mpk_dtype. Default: the config's. */
  int32_t weight_dtype;
  /* Float32 accuracy in activations and the KV cache. */
  int32_t precise;
  /* Borrowed weights may have any alignment, and matrices any strides, transposed too. They load
   * more slowly. Otherwise rows must be dense, and start on multiples of 16 bytes. */
  int32_t strided_weights;
  /* A step ends with hidden states, and the output head is left out. */
  int32_t hidden_states;

  /* Default: $MPKC_CACHE_DIR, else mpkc under $XDG_CACHE_HOME or ~/.cache. */
  const char *cache_dir;
  /* Negative for no cache. Default: $MPKC_CACHE_SIZE, else 1 GiB. */
  int64_t cache_bytes;

  /* The rest are for an ONNX file or a JSON graph with inputs. An mpk_form. */
  int64_t form;
  /* The extent of each symbolic dimension of a network's inputs. */
  const mpk_dimension *dimensions;
  size_t dimension_count;
  /* Inputs that are fixed, by name: dense, and in host memory. One that decides a shape must be. */
  const mpk_tensor *constants;
  size_t constant_count;

  /* "int8", "int4" or "fp8": what a decoder's matrices are rounded to as they are loaded. They must
   * then come from a weights_path. */
  const char *quantize;
  /* The GPUs, up to 8, among which a decoder is shared out. One module serves all. Default: 1. */
  int64_t tensor_parallel;
  /* How products of float32 tensors are computed. "f32", a network's default, has float32 accuracy,
   * and for a decoder is the same as `precise`. "tf32" is faster, and keeps 11 bits of a factor. */
  const char *matmul;

  /* Any options by name. One that a member above sets may not be among them. */
  const mpk_option *named;
  size_t named_count;

  /* The weights that will be bound, if they are not those of `path`. They decide the weights'
   * types, and are refused if they are another model's. */
  const char *weights_path;
  /* Refuse a model that then has no weights. */
  int32_t needs_weights;
  /* Print the IR to standard error after each pass. */
  int32_t print_ir;
  /* An edited MPK_SCHEDULE_JSON, which is used only if it is safe. */
  const char *schedule_path;
  /* The names and shapes of a network's inputs, which fix its symbolic dimensions. */
  const mpk_tensor *inputs;
  size_t input_count;
  mpk_observer observer;
} mpk_compile_options;

/* Needs NVRTC, unless it is given an artifact that already has these options. It needs no GPU. */
MPK_API mpk_status mpk_compile(const mpk_compile_options *options, mpk_module **module);

/* Whether the model is supported with these options. It neither schedules nor generates code. */
MPK_API mpk_status mpk_compile_check(const mpk_compile_options *options);

/* Sources: mpk_compile in stages. Each call does only the work that it needs and that no earlier
 * one has done. One source may not be used from several threads at once. */

typedef struct mpk_source mpk_source;

/* Reads the model. */
MPK_API mpk_status mpk_source_open(const mpk_compile_options *options, mpk_source **source);
MPK_API void mpk_source_destroy(mpk_source *source);

/* Its texts are valid for as long as the source. */
typedef struct mpk_source_info {
  size_t size;
  /* The file that defines the model, such as a checkpoint's config.json. */
  const char *definition_path;
  /* For mpk_model_options. Null if it has no weights. */
  const char *weights_path;
} mpk_source_info;

/* Set `info->size` first. */
MPK_API mpk_status mpk_source_get_info(const mpk_source *source, mpk_source_info *info);

/* The forms of `mpkc compile --emit`. The last three need NVRTC. */
typedef enum mpk_output {
  MPK_GRAPH_JSON = 0,
  MPK_GRAPH_IR = 1,
  MPK_SCHEDULE_JSON = 2,
  MPK_TASK_IR = 3,
  MPK_CUDA = 4,
  MPK_PTX = 5,
  MPK_CUBIN = 6,
  MPK_ARTIFACT = 7
} mpk_output;

/* One mpk_output, which is valid until the source's next one. For all but the graph, it remarks on
 * a model that is too large for its target. */
MPK_API mpk_status mpk_source_emit(mpk_source *source, int32_t output, const char **bytes,
                                   size_t *size);
/* A module without a kernel, which takes the seconds of code generation. It answers every question,
 * but can be neither saved nor bound. */
MPK_API mpk_status mpk_source_schedule(mpk_source *source, mpk_module **module);
/* Whether the source's weights have every tensor that the module needs, in its type and shape. */
MPK_API mpk_status mpk_source_check_weights(mpk_source *source);
MPK_API mpk_status mpk_source_compile(mpk_source *source, mpk_module **module);

/* NOLINTEND(readability-identifier-naming,modernize-*,performance-enum-size) */

#ifdef __cplusplus
}
#endif

#endif
