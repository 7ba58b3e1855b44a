#ifndef MPK_TOOLS_MPKC_TRANSCRIPT_H
#define MPK_TOOLS_MPKC_TRANSCRIPT_H

#include "mpk/runtime.h"
#include "runtime/host/Request.h"
#include "tools/tokenizer/Tokenizer.h"

namespace mpk::cli {

/// The results of `run`, in the order of its requests: as text if there is a tokenizer, else as
/// ids. Each is streamed once those before it have ended. JSON comes at the end, when the number of
/// launches is known.
class Transcript {
public:
  Transcript(const std::vector<Request> &requests, const std::optional<Tokenizer> &tokenizer,
             bool isJson);

  void take(const mpk_event &event);
  /// Prints what is left, up to the first request that has not ended well.
  void finish(const std::string &device, int64_t launches);

  size_t tokenCount(size_t request) const { return results[request].tokens.size(); }

private:
  struct Result {
    std::vector<int32_t> tokens;
    /// Only for an ending that is no fault.
    std::optional<mpk_event_kind> ending;
  };

  void stream();
  void endLine();

  const std::vector<Request> &requests;
  const std::optional<Tokenizer> &tokenizer;
  bool isJson;
  std::vector<Result> results;
  std::optional<TextStream> text;
  /// The request that is being streamed, and its tokens that have been.
  size_t current = 0;
  size_t streamed = 0;
};

} // namespace mpk::cli

#endif
