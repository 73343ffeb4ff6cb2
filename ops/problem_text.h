// Problems as people write them. A flag of the command line and a column of a shape file are both
// a field of Problem, with the same name and the same spelling of its value.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/status.h"
#include "gemmtune/v1/problem.pb.h"

namespace gemmtune {

// Names and values, in the order of Problem's fields.
using FieldTexts = std::vector<std::pair<std::string, std::string>>;

// The names that a field of Problem may have, if it is an enum.
std::vector<std::string> ChoicesOf(const google::protobuf::FieldDescriptor& field);

// Sets one field: ("shape", "16x4096x4096"), ("bias", "1"), ("align", "16,16,2").
Status SetField(v1::Problem& problem, std::string_view name, std::string_view text);

// The fields of a normalized problem that do not have their default, and always `op`, `shape` and
// `dtype`. SetField reads them back.
FieldTexts FieldsOf(const v1::Problem& problem);

// Returns text for people: "gemm 16x4096x4096 bf16 bias".
std::string Describe(const v1::Problem& problem);

}  // namespace gemmtune
