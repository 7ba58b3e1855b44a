#ifndef MPK_TOOLS_MPKC_COMMANDS_H
#define MPK_TOOLS_MPKC_COMMANDS_H

#include "tools/arrays/HostArray.h"

#include <map>
#include <optional>

namespace mpk::cli {

/// What to compile, and how.
struct ModelArguments {
  std::string model;
  std::optional<std::string> weights;
  std::optional<std::string> revision;
  std::optional<std::string> file;
  /// The values of the compile options, by name.
  std::map<std::string, std::string> options;
  std::optional<std::string> schedule;
  std::map<std::string, int64_t> dimensions;
  std::map<std::string, HostArray> constants;
  bool printsIr = false;

  std::optional<std::string> target() const {
    auto given = options.find("target");
    return given == options.end() ? std::nullopt : std::optional(given->second);
  }
};

struct GivenSampling {
  std::optional<float> temperature;
  std::optional<float> topP;
  std::optional<int64_t> topK;
  uint64_t seed = 0;
};

struct Arguments {
  ModelArguments model;
  bool json = false;

  std::string output;
  std::string emit = "artifact";

  std::string device = "auto";
  bool sanitizes = false;
  std::optional<uint64_t> interleaving;
  std::optional<std::string> prompt;
  std::optional<std::string> ids;
  std::optional<std::string> requests;
  std::optional<std::string> tokenizer;
  std::optional<std::string> logits;
  std::optional<int64_t> maxTokens;
  std::optional<int64_t> kvMemory;
  GivenSampling givenSampling;
  bool ignoresEos = false;
  bool scores = false;
  std::optional<std::string> trace;
  std::optional<std::string> prefillTrace;
  /// Files, by the name of the input.
  std::map<std::string, std::string> inputs;
  std::optional<std::string> outputFolder;

  /// Only `bench` takes more than one of each.
  std::vector<int64_t> batches;
  std::vector<int64_t> contexts;
  bool timesInFull = false;
  bool addsBaseline = false;
  bool addsPrefill = false;
  int64_t sequenceRows = 1;
  std::optional<int64_t> budget;
  std::optional<std::string> html;

  std::vector<std::string> files;
  std::optional<std::string> probeFile;
};

// Each returns the exit status, or throws.
int compile(const Arguments &arguments);
int generate(const Arguments &arguments);
int score(const Arguments &arguments);
int runOnTensors(const Arguments &arguments);
int verify(const Arguments &arguments);
int bench(const Arguments &arguments);
int tune(const Arguments &arguments);
int inspect(const Arguments &arguments);
int doctor(const Arguments &arguments);

} // namespace mpk::cli

#endif
