#ifndef MPK_TOOLS_MPKC_INSPECTPAGE_H
#define MPK_TOOLS_MPKC_INSPECTPAGE_H

#include "tools/mpkc/InspectTiming.h"

#include <nlohmann/json_fwd.hpp>

namespace mpk::cli {

/// The files of page/ as one document, with the data that its script draws. `facts` are those of
/// `inspect --json`.
std::string makePage(std::string_view title, const nlohmann::ordered_json &facts,
                     const Program &program, const InspectedStep &step);

/// What comes before the data and after it. page/Assemble.cmake defines them.
std::string_view pageOpening();
std::string_view pageClosing();

} // namespace mpk::cli

#endif
