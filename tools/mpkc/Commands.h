#ifndef MPK_TOOLS_MPKC_COMMANDS_H
#define MPK_TOOLS_MPKC_COMMANDS_H

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace mpk::cli {

/// What to compile, and how. An option that is not given keeps an artifact's value or its default.
struct ModelArguments {
  std::string model;
  std::optional<std::string> weights;
  std::optional<std::string> revision;
  std::optional<std::string> file;
  std::optional<std::string> target;
  std::optional<std::string> schedule;
  std::optional<std::string> tuning;
  std::optional<int64_t> workers;
  std::optional<int64_t> maxRows;
  std::optional<int64_t> maxContext;
  std::optional<int64_t> pageSize;
  bool precise = false;
  bool printsIr = false;
};

struct Arguments {
  ModelArguments model;
  bool json = false;

  std::string output;
  std::string emit = "artifact";

  std::string device = "auto";
  bool sanitizes = false;
  std::optional<int64_t> interleaving;
  std::optional<std::string> prompt;
  std::optional<std::string> ids;
  std::optional<std::string> tokenizer;
  std::optional<std::string> logits;
  std::optional<int64_t> maxTokens;
  std::optional<int64_t> prefillChunk;
  bool ignoresEos = false;
  std::optional<std::string> trace;

  std::optional<int64_t> batch;
  std::optional<int64_t> context;
  bool addsBaseline = false;
  std::optional<int64_t> budget;

  std::vector<std::string> files;
  std::optional<std::string> probeFile;
};

// Each returns the exit status, or throws.
int compile(const Arguments &arguments);
int run(const Arguments &arguments);
int verify(const Arguments &arguments);
int bench(const Arguments &arguments);
int tune(const Arguments &arguments);
int inspect(const Arguments &arguments);
int doctor(const Arguments &arguments);

} // namespace mpk::cli

#endif
