#ifndef MPK_TOOLS_HUB_HUB_H
#define MPK_TOOLS_HUB_HUB_H

#include "tools/hub/HubClient.h"

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace mpk {

/// Whether `text` has the form `owner/name` or `name` and does not end as a model file's name
/// does. Only the spelling is judged: a caller tries `text` as a path first.
bool looksLikeHubId(std::string_view text);

/// What a caller cannot do without, besides `config.json` or the file that it names.
struct HubNeeds {
  bool weights = false;
  /// These two come with the weights where they can. Only a need makes their lack a miss.
  bool stopTokens = false;
  bool tokenizer = false;
};

struct HubRequest {
  std::string id;
  /// A branch, a tag or a full commit hash.
  std::string revision = "main";
  /// One file of the repository, in place of the checkpoint at its root.
  std::optional<std::string> file;
  HubNeeds needs;
  /// False for a caller that leaves the tokenizer's files to transformers.
  bool bringsTokenizer = true;
};

/// The snapshot folder in the Hugging Face cache or, with `request.file`, that file in it. A hit
/// needs neither the network nor Python. A miss is announced through `report`, in a line without
/// its newline, and downloaded by `client`.
/// Throws BadInput if the model cannot be found, and Failure if its download fails.
std::filesystem::path resolveHubModel(const HubRequest &request,
                                      const std::function<void(std::string_view)> &report,
                                      const HubClient &client = HubProgram());

} // namespace mpk

#endif
