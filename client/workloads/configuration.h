// The fields of a model's config.json.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "client/workloads/json.h"
#include "client/workloads/tally.h"

namespace gemmtune {

// A field that is null is not there. A bad one is recorded in the tally with its line and reads as
// 1, so that parsing goes on and finds the rest.
class Configuration {
 public:
  // Small enough that no product of three overflows.
  static constexpr int64_t kLargestField = 1 << 20;

  Configuration(const JsonDocument& document, Tally& tally) : document_(document), tally_(tally) {}

  bool ok() const { return ok_; }
  bool Has(const std::string& name) const { return Find(name).value != nullptr; }

  std::string Text(const std::string& name) const { return Find(name).text; }
  std::vector<std::string> List(const std::string& name) const;

  // One that must be at least 1, and must be there unless `otherwise` is given.
  int64_t Size(const std::string& name, std::optional<int64_t> otherwise = {},
               int64_t most = kLargestField);

  // It is false if it is not there.
  bool Flag(const std::string& name);

  // Records an error at the field's line.
  void Reject(const std::string& name, const Status& error);

 private:
  struct Field {
    std::string name;
    std::string text;
    const JsonValue* value = nullptr;
  };

  Field Find(const std::string& name) const;

  const JsonDocument& document_;
  Tally& tally_;
  bool ok_ = true;
};

}  // namespace gemmtune
