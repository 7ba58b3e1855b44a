#ifndef MPK_TOOLS_MPKC_TRANSCRIPT_H
#define MPK_TOOLS_MPKC_TRANSCRIPT_H

#include "tools/mpkc/Requests.h"

namespace mpk::cli {

/// The results of `run`, in the order of its requests: as text if there is a tokenizer, else as
/// ids. Each is streamed once those before it have ended, or printed whole as JSON.
class Transcript {
public:
  Transcript(const std::vector<Request> &requests, const std::optional<Tokenizer> &tokenizer,
             std::string device, bool isJson);

  void take(const mpk_event &event, int64_t launches);
  /// Ends the line of a request that was cut short.
  void finish();

  /// The request whose turn it is, if it has failed for its logits. Nothing can follow it.
  std::optional<size_t> stoppedByNotFinite() const;
  size_t tokenCount(size_t request) const { return results[request].tokens.size(); }

private:
  struct Result {
    std::vector<int32_t> tokens;
    std::optional<mpk_event_kind> ending;
  };

  void stream();
  void endLine();
  void printJson(int64_t launches) const;

  const std::vector<Request> &requests;
  const std::optional<Tokenizer> &tokenizer;
  std::string device;
  bool isJson;
  std::vector<Result> results;
  std::optional<TextStream> text;
  /// The request that is being streamed, and its tokens that have been.
  size_t current = 0;
  size_t streamed = 0;
};

} // namespace mpk::cli

#endif
