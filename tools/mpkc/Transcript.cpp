#include "tools/mpkc/Transcript.h"

#include "tools/mpkc/Console.h"

#include <algorithm>
#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace mpk::cli {

Transcript::Transcript(const std::vector<Request> &requests,
                       const std::optional<Tokenizer> &tokenizer, std::string device, bool isJson)
    : requests(requests), tokenizer(tokenizer), device(std::move(device)), isJson(isJson),
      results(requests.size()) {
  if (tokenizer)
    text.emplace(*tokenizer);
}

void Transcript::take(const mpk_event &event, int64_t launches) {
  Result &result = results.at(event.request);
  if (event.kind == MPK_TOKEN)
    result.tokens.push_back(event.token);
  else
    result.ending = static_cast<mpk_event_kind>(event.kind);
  for (; current < results.size(); ++current) {
    if (!isJson)
      stream();
    if (results[current].ending != MPK_STOPPED && results[current].ending != MPK_LENGTH_REACHED)
      return;
    if (isJson)
      printJson(launches);
    else
      endLine();
  }
}

std::optional<size_t> Transcript::stoppedByNotFinite() const {
  bool hasFailed = current < results.size() && results[current].ending == MPK_LOGITS_NOT_FINITE;
  return hasFailed ? std::optional(current) : std::nullopt;
}

void Transcript::stream() {
  for (; streamed < results[current].tokens.size(); ++streamed) {
    int32_t token = results[current].tokens[streamed];
    if (text && streamed == 0)
      text.emplace(*tokenizer, requests[current].prompt);
    if (!text)
      print(fmt::format("{}{}", streamed == 0 ? "" : ",", token));
    else if (std::ranges::count(requests[current].stopTokens, token) == 0)
      print(text->push(token));
  }
}

void Transcript::endLine() {
  print((text ? text->finish() : "") + "\n");
  streamed = 0;
}

void Transcript::finish() {
  if (streamed != 0)
    endLine();
}

void Transcript::printJson(int64_t launches) const {
  const auto &[tokens, ending] = results[current];
  bool stopped = ending == MPK_STOPPED;
  nlohmann::ordered_json line = {{"tokens", tokens}};
  if (tokenizer)
    line["text"] = tokenizer->decode(std::span(tokens).first(tokens.size() - stopped),
                                     requests[current].prompt);
  line["finish_reason"] = stopped ? "stop" : "length";
  line["device"] = device;
  line["launches"] = launches;
  printJsonLine(line);
}

} // namespace mpk::cli
