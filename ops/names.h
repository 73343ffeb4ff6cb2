// The short names of enum values: DATA_TYPE_BF16 is "bf16", TRIAL_STATUS_TIMED_OUT is "timed_out".
#pragma once

#include <google/protobuf/descriptor.h>
#include <google/protobuf/generated_enum_reflection.h>

#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace gemmtune {

// The number itself, if the enum has no such value.
std::string NameOf(const google::protobuf::EnumDescriptor& type, int number);

template <typename Enum>
std::string NameOf(Enum value) {
  return NameOf(*google::protobuf::GetEnumDescriptor<Enum>(), value);
}

// The value with this short name, in any case. `what` says what is being named, for the error.
StatusOr<int> ParseName(const google::protobuf::EnumDescriptor& type, std::string_view what,
                        std::string_view text);

// The error for a `text` that is none of `names`.
Status NotOneOf(std::string_view what, std::string_view text,
                const std::vector<std::string>& names);

}  // namespace gemmtune
