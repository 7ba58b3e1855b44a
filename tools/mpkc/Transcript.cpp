#include "tools/mpkc/Transcript.h"

#include "tools/mpkc/Console.h"

#include <algorithm>
#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace mpk::cli {

Transcript::Transcript(const std::vector<Request> &requests,
                       const std::optional<Tokenizer> &tokenizer, bool isJson)
    : requests(requests), tokenizer(tokenizer), isJson(isJson), results(requests.size()) {
  if (tokenizer)
    text.emplace(*tokenizer);
}

void Transcript::take(const mpk_event &event) {
  Result &result = results.at(event.request);
  if (event.kind == MPK_TOKEN)
    result.tokens.push_back(event.token);
  if (event.kind == MPK_STOPPED || event.kind == MPK_LENGTH_REACHED)
    result.ending = static_cast<mpk_event_kind>(event.kind);
  if (!isJson)
    stream();
}

void Transcript::stream() {
  for (; current < results.size(); ++current) {
    const Result &result = results[current];
    for (; streamed < result.tokens.size(); ++streamed) {
      int32_t token = result.tokens[streamed];
      if (text && streamed == 0)
        text.emplace(*tokenizer, requests[current].prompt);
      if (!text)
        print(fmt::format("{}{}", streamed == 0 ? "" : ",", token));
      else if (std::ranges::count(requests[current].stopTokens, token) == 0)
        print(text->push(token));
    }
    if (!result.ending)
      return;
    endLine();
  }
}

void Transcript::endLine() {
  print((text ? text->finish() : "") + "\n");
  streamed = 0;
}

void Transcript::finish(const std::string &device, int64_t launches) {
  if (!isJson) {
    if (streamed != 0)
      endLine();
    return;
  }
  for (size_t index = 0; index < results.size(); ++index) {
    const auto &[tokens, ending] = results[index];
    if (!ending)
      return;
    bool stopped = ending == MPK_STOPPED;
    nlohmann::ordered_json line = {{"tokens", tokens}};
    if (tokenizer)
      line["text"] = tokenizer->decode(std::span(tokens).first(tokens.size() - stopped),
                                       requests[index].prompt);
    line["finish_reason"] = stopped ? "stop" : "length";
    line["device"] = device;
    line["launches"] = launches;
    printJsonLine(line);
  }
}

} // namespace mpk::cli
