#include "client/workloads/json.h"

#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>
#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>
#include <re2/re2.h>

#include "base/numbers.h"

namespace gemmtune {
namespace {

// Bounds on what is kept of any document, so that memory does not grow with it.
constexpr size_t kMostDepth = 200;
constexpr size_t kDeepestValue = 6;
constexpr size_t kMostValues = 10000;
constexpr size_t kMostItems = 100000;
constexpr size_t kLongestText = 200;
constexpr size_t kMostInputs = 32;
constexpr size_t kLongestDocument = 16 * kMiB;

constexpr unsigned kLenient = rapidjson::kParseCommentsFlag | rapidjson::kParseTrailingCommasFlag |
                              rapidjson::kParseNanAndInfFlag;

// RapidJSON's concept of an input stream.
struct Stream {
  using Ch = char;
  char Peek() const { return input.Peek(); }
  char Take() const {
    const char taken = input.Take();
    if (!document.has_events && document.text.size() < kLongestDocument) document.text += taken;
    return taken;
  }
  static size_t Tell() { return 0; }
  static char* PutBegin() { return nullptr; }
  static void Put(char /*c*/) {}
  static size_t PutEnd(char* /*begin*/) { return 0; }

  Input& input;
  JsonDocument& document;
};

class Handler : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Handler> {
 public:
  Handler(Input& input, bool (*wanted)(std::string_view),
          const std::function<bool(const TraceEvent&)>& visit)
      : input_(input), wanted_(wanted), visit_(visit) {}

  JsonDocument& document() { return document_; }
  bool stopped() const { return stopped_; }

  bool Null() { return Scalar(""); }
  bool Bool(bool value) { return Scalar(value ? "true" : "false"); }
  bool RawNumber(const char* text, size_t size, bool /*copy*/) { return Scalar({text, size}); }
  bool String(const char* text, size_t size, bool /*copy*/) { return Scalar({text, size}); }

  bool Key(const char* text, size_t size, bool /*copy*/) {
    keys_[depth_ - 1].assign(text, std::min(size, kLongestText));
    return true;
  }

  bool StartObject() {
    if (depth_ == events_depth_) {
      event_ = {.line = input_.line()};
      skipping_ = false;
    }
    return Enter();
  }

  bool EndObject(size_t /*members*/) {
    if (--depth_ == events_depth_ && !skipping_ && !event_.name.empty()) stopped_ = !visit_(event_);
    return !stopped_;
  }

  bool StartArray() {
    if (depth_ == 0 || (depth_ == 1 && keys_[0] == "traceEvents")) {
      events_depth_ = depth_ + 1;
      document_.has_events = depth_ == 1;
    } else if (TraceEvent::Lists* lists = ListsAt(3); lists && lists->size() < kMostInputs) {
      lists->emplace_back();
    }
    return Enter();
  }

  bool EndArray(size_t /*elements*/) {
    if (depth_-- == events_depth_) events_depth_ = kNowhere;
    return true;
  }

 private:
  static constexpr size_t kNowhere = 2 * kMostDepth;

  bool Enter() {
    input_.Release();
    if (depth_ == kMostDepth) return false;
    keys_[depth_++].clear();
    return true;
  }

  bool Scalar(std::string_view text) {
    input_.Release();
    text = text.substr(0, kLongestText);
    if (events_depth_ == kNowhere) {
      KeepValue(text);
    } else if (!skipping_) {
      KeepInEvent(text);
    }
    return true;
  }

  void KeepValue(std::string_view text) {
    if (depth_ > kDeepestValue || document_.values.size() == kMostValues) return;
    std::string path;
    for (size_t i = 0; i < depth_; ++i) {
      if (!keys_[i].empty()) path += (path.empty() ? "" : ".") + keys_[i];
    }
    const bool in_list = depth_ > 0 && keys_[depth_ - 1].empty();
    if (in_list && ++items_ > kMostItems) return;
    JsonValue& value = document_.values[path];
    value.line = input_.line();
    if (!in_list) value.items.clear();
    value.items.emplace_back(text);
  }

  void KeepInEvent(std::string_view text) {
    if (depth_ == events_depth_ + 1) return KeepMember(keys_[events_depth_], text);
    std::vector<std::string>* list = nullptr;
    if (TraceEvent::Lists* lists = ListsAt(4); lists && !lists->empty()) list = &lists->back();
    if (ArgumentAt(3) == "Input type") list = &event_.types;
    if (ArgumentAt(3) == "Concrete Inputs") list = &event_.values;
    if (list != nullptr && list->size() < kMostInputs) list->emplace_back(text);
  }

  void KeepMember(std::string_view key, std::string_view text) {
    if (key == "ph") {
      event_.phase = text;
      document_.has_events = true;
    } else if (key == "name") {
      skipping_ = !wanted_(text);
      if (!skipping_) event_.name = text;
    } else if (key == "pid") {
      event_.process = text;
    } else if (key == "tid") {
      event_.thread = text;
    } else if (key == "ts") {
      event_.start = text;
    } else if (key == "dur") {
      event_.duration = text;
    }
  }

  // The key in the event's `args` that the parser is within, if it is `levels` below the events.
  std::string_view ArgumentAt(size_t levels) const {
    if (skipping_ || depth_ != events_depth_ + levels || keys_[events_depth_] != "args") return "";
    return keys_[events_depth_ + 1];
  }

  TraceEvent::Lists* ListsAt(size_t levels) {
    const std::string_view key = ArgumentAt(levels);
    if (key == "Input Dims" || key == "Input dims") return &event_.dims;
    return key == "Input Strides" ? &event_.strides : nullptr;
  }

  Input& input_;
  bool (*wanted_)(std::string_view);
  const std::function<bool(const TraceEvent&)>& visit_;
  JsonDocument document_;
  size_t items_ = 0;

  size_t depth_ = 0;
  // The current key at each depth; empty in an array.
  std::vector<std::string> keys_{kMostDepth};
  // The depth within the array of events.
  size_t events_depth_ = kNowhere;
  TraceEvent event_;
  bool skipping_ = false;
  bool stopped_ = false;
};

}  // namespace

StatusOr<std::string> StrictJsonOf(const JsonDocument& document) {
  if (document.text.size() == kLongestDocument) return BadInput("the JSON is longer than 16 MiB");
  rapidjson::StringStream stream(document.text.c_str());
  rapidjson::StringBuffer text;
  rapidjson::Writer<rapidjson::StringBuffer, rapidjson::UTF8<>, rapidjson::UTF8<>,
                    rapidjson::CrtAllocator, rapidjson::kWriteNanAndInfFlag>
      writer(text);
  const rapidjson::ParseResult result = rapidjson::Reader().Parse<kLenient>(stream, writer);
  if (!result.IsError()) return text.GetString();
  return BadInput("this is not JSON: {}", rapidjson::GetParseError_En(result.Code()));
}

bool AtJson(Input& input) {
  static const RE2 kJson(R"(^\s*(\{\s*["/}]|\[\s*\{))");
  static const RE2 kLeadIn(R"(^[ \t]*(//|```|\r|\n))");
  const auto ahead = [&input] { return input.Ahead(4 * kKiB).substr(0, 4 * kKiB); };
  for (std::string line; RE2::PartialMatch(ahead(), kLeadIn);) input.ReadLine(line);
  return RE2::PartialMatch(ahead(), kJson);
}

StatusOr<JsonDocument> ReadJson(Input& input, bool (*wanted)(std::string_view name),
                                const std::function<bool(const TraceEvent&)>& visit) {
  constexpr unsigned kFlags =
      kLenient | rapidjson::kParseStopWhenDoneFlag | rapidjson::kParseNumbersAsStringsFlag;
  Handler handler(input, wanted, visit);
  Stream stream{input, handler.document()};
  const rapidjson::ParseResult result = rapidjson::Reader().Parse<kFlags>(stream, handler);
  if (!result.IsError() || handler.stopped()) return std::move(handler.document());
  if (input.Ahead(1).empty()) return BadInput("the JSON is cut short");
  if (result.Code() == rapidjson::kParseErrorTermination) {
    return BadInput("the JSON is nested more than {} deep", kMostDepth);
  }
  return BadInput("this is not JSON: {}", rapidjson::GetParseError_En(result.Code()));
}

}  // namespace gemmtune
