#pragma once

#include <google/protobuf/util/json_util.h>
#include <gtest/gtest.h>

#include <string>

#include "client/report/page.pb.h"

namespace gemmtune {

// The data of a report, cut out where a browser would end its element.
inline report::Page DataOf(const std::string& html) {
  const std::string opening = R"(type="application/json">)";
  const size_t start = html.find(opening) + opening.size();
  const std::string json = html.substr(start, html.find("</script", start) - start);
  report::Page page;
  EXPECT_TRUE(google::protobuf::util::JsonStringToMessage(json, &page).ok()) << json;
  return page;
}

}  // namespace gemmtune
