#include "client/cli/json.h"

#include <google/protobuf/util/json_util.h>
#include <google/protobuf/wrappers.pb.h>

#include "base/text.h"

namespace gemmtune {

StatusOr<std::string> ToJson(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = true;
  options.preserve_proto_field_names = true;
  options.always_print_primitive_fields = true;
  std::string json;
  const auto status = google::protobuf::util::MessageToJsonString(message, &json, options);
  if (!status.ok()) return Failure("cannot write JSON: {}", status.ToString());
  return json;
}

std::string ErrorJson(const Status& error) {
  google::protobuf::StringValue message;
  message.set_value(Printable(MessageOf(error), std::string::npos));
  std::string quoted = ToJson(message).value_or("\"\"");
  if (quoted.ends_with('\n')) quoted.pop_back();
  return fmt::format("{{\"error\": {{\"code\": \"{}\", \"message\": {}}}}}\n",
                     absl::StatusCodeToString(error.code()), quoted);
}

}  // namespace gemmtune
