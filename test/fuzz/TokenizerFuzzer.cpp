#include "support/Error.h"
#include "test/fuzz/Fuzzer.h"
#include "tools/tokenizer/Tokenizer.h"
#include "tools/tokenizer/Unicode.h"

namespace mpk::fuzz {
namespace {

void read(std::string_view bytes) {
  Tokenizer tokenizer = Tokenizer::load(fileWith(bytes));
  for (std::string_view text :
       {"", " ", "ab  aab<s> c's 12\n\u00c9e\u0301 \u20ac\ufdfa\u0130 <pad>b "}) {
    std::vector<int32_t> ids = tokenizer.encode(text);
    for (int32_t id = -1; id < 24; ++id)
      ids.push_back(id);
    if (std::string decoded = tokenizer.decode(ids);
        unicode::validLength(decoded) != decoded.size())
      throw Failure("the decoded text is not UTF-8");
  }
}

} // namespace

const Target kTarget = {read, &kJsonText};

} // namespace mpk::fuzz
