// Results as files. Text from users and stores stays text in both.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "client/report/page.pb.h"
#include "gemmtune/v1/winner.pb.h"

namespace gemmtune {

// One file, whose content security policy lets a browser fetch nothing and run only its script.
StatusOr<std::string> ToHtml(const report::Page& page);

// A row for each winner. The columns start with those of a shape file. A text that a spreadsheet
// would take for a formula gets an apostrophe in front.
std::string ToCsv(const std::vector<v1::Winner>& winners);

}  // namespace gemmtune
