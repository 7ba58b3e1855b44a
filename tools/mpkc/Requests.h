#ifndef MPK_TOOLS_MPKC_REQUESTS_H
#define MPK_TOOLS_MPKC_REQUESTS_H

#include "runtime/host/Request.h"
#include "tools/mpkc/Commands.h"
#include "tools/tokenizer/Tokenizer.h"

namespace mpk::cli {

/// What `run` is asked to generate: from `--prompt`, `--ids`, or each line of `--requests`.
class Requests {
public:
  /// It reads what it can without the model, so that mistakes show at once.
  explicit Requests(const Arguments &arguments);

  size_t size() const { return entries.size(); }
  bool hasText() const;

  /// Throws BadInput, with the place, for one that needs over `positions` or does not suit the
  /// model.
  std::vector<Request> resolve(const std::optional<Tokenizer> &tokenizer,
                               const std::vector<int32_t> &stopTokens, const Program &program,
                               std::optional<int64_t> positions) const;

  /// The same for `--score`: the tokens of each, with nothing to follow.
  std::vector<std::vector<int32_t>> resolveTexts(const std::optional<Tokenizer> &tokenizer,
                                                 const Program &program) const;

private:
  struct Entry {
    /// How its messages start.
    std::string place;
    std::optional<std::string> text;
    Request request;
  };

  void addLine(const JsonValue &line, const std::string &place, Request request,
               GivenSampling sampling);

  std::vector<Entry> entries;
};

} // namespace mpk::cli

#endif
