#include "client/workloads/lines.h"

#include <absl/strings/ascii.h>
#include <re2/re2.h>

#include <algorithm>

#include "base/numbers.h"
#include "client/workloads/logs.h"
#include "client/workloads/table.h"
#include "client/workloads/values.h"

namespace gemmtune {
namespace {

struct LogFormat {
  const char* name;
  std::optional<Status> (*read)(std::string_view line, Tally& tally);
};

constexpr const char* kBenchLog = "hipBLASLt bench log";

// A row of TunableOp's may quote a row of hipBLASLt's, so it comes first.
constexpr LogFormat kLogFormats[] = {
    {"TunableOp file", ReadTunableOpLine},
    {"cuBLASLt log", ReadCublasLtLine},
    {kBenchLog, ReadHipblasLtBenchLine},
    {"hipBLASLt profile log", ReadHipblasLtProfileLine},
};

constexpr int kMostLinesInARow = 50;

std::string_view Unindented(std::string_view line) {
  return line.substr(std::min(line.find_first_not_of(" \t"), line.size()));
}

// Nothing but separators, a rule, or Excel's hint of the separator.
bool IsFiller(std::string_view line) {
  static const RE2 kFiller(R"([\s,;|"=+:-]*|"?sep=.[",;\t]*)");
  return RE2::FullMatch(line, kFiller);
}

// A table is strict, as its every line should be a row. A log has other lines among its own. Which
// of the two a file is, its first good row decides: a line that looks like a header may be prose.
class LineReader {
 public:
  LineReader(Input& input, std::string_view file_name, Tally& tally)
      : input_(input), file_name_(file_name), tally_(tally) {}

  std::string Read() {
    std::string line;
    while (!tally_.HasEnoughErrors()) {
      number_ = input_.line();
      if (!input_.ReadLine(line)) break;
      MakePlain(line);
      ReadLine(line);
    }
    if (formats_.empty() && header_.has_value()) FinishTableWithNoGoodRow();
    NoteWhatWasPassedOver();
    return fmt::to_string(fmt::join(formats_, " and "));
  }

 private:
  void ReadLine(std::string& line) {
    if (IsFiller(line)) return;
    const std::string_view text = Unindented(line);
    if (IsComment(text.substr(text.starts_with('"') ? 1 : 0))) return ReadComment(text);
    if (!strict_ && !ContinueCommand(line)) return;
    if (!strict_ && ReadLogLine(line)) return;
    if (header_.has_value() ? !ReadRow(line) : !ReadHeader(line)) PassOver(number_);
  }

  // NumPy writes its header as a comment, and "#" may be the title of a first column.
  void ReadComment(std::string_view text) {
    if (!formats_.empty() || !text.starts_with('#') || (header_.has_value() && !commented_)) return;
    std::optional<Header> header = Header::Parse(text, file_name_);
    if (!header.has_value() || header->separator() == ' ')
      header = Header::Parse(text.substr(1), file_name_);
    if (!header.has_value() || header->IsDoubtful()) return;
    header_ = std::move(header);
    commented_ = true;
  }

  // A command goes on after a backslash, and where it was only wrapped before an option. The result
  // is false if the command has no end.
  bool ContinueCommand(std::string& line) {
    static const RE2 kOption(R"(^[ \t]*--?[a-z]\w*[\s=])");
    constexpr size_t kLookAhead = 200;
    if (line.find("hipblaslt-bench") == std::string::npos) return true;
    for (std::string next;; line += next) {
      absl::StripTrailingAsciiWhitespace(&line);
      const bool escaped = line.ends_with('\\');
      if (!escaped && !RE2::PartialMatch(input_.Ahead(kLookAhead).substr(0, kLookAhead), kOption)) {
        return true;
      }
      if (line.size() > kMiB || !input_.ReadLine(next)) break;
      MakePlain(next);
      if (IsFiller(next)) {
        next.clear();
        continue;
      }
      if (escaped) line.pop_back();
      line += ' ';
    }
    Recognize(kBenchLog);
    tally_.Check(number_, line.size() > kMiB ? BadInput("the command goes on for over 1 MiB")
                                             : BadInput("the command is cut short after a \\"));
    return false;
  }

  bool ReadLogLine(std::string_view line) {
    for (const LogFormat& format : kLogFormats) {
      const std::optional<Status> status = format.read(line, tally_);
      if (!status.has_value()) continue;
      if (header_.has_value() && !header_->IsBlas()) DropHeader();
      ReportHeldErrors();
      Recognize(format.name);
      tally_.Check(number_, *status);
      is_log_ = true;
      return true;
    }
    return false;
  }

  bool ReadHeader(std::string_view line) {
    std::optional<Header> header = Header::Parse(line, file_name_);
    if (!header.has_value() || (is_log_ && !header->IsBlas())) return false;
    if (strict_ && header->IsDoubtful() && header_->separator() != ' ') return false;
    if (header_.has_value() && !confirmed_ && (header_->IsDoubtful() || commented_)) DropHeader();
    header_ = std::move(header);
    header_line_ = number_;
    commented_ = false;
    confirmed_ = false;
    return true;
  }

  bool ReadRow(std::string row) {
    std::optional<Cells> cells = SplitCells(row, header_->separator());
    if (!cells.has_value() && (header_->IsDoubtful() || header_->IsBlas())) return ReadHeader(row);
    if (!cells.has_value()) cells = ContinueQuotedCell(row);
    if (!cells.has_value()) {
      Reject(BadInput("a quote opens a cell and is not closed"));
      return true;
    }
    if (!header_->IsRow(*cells)) return ReadHeader(row);
    Status status = header_->AddRow(*cells, tally_);
    if (!status.ok() && ReadHeader(row)) return true;
    if (!status.ok()) status = AddWithoutComment(row).value_or(status);
    status.ok() ? Accept() : Reject(status);
    return true;
  }

  std::optional<Cells> ContinueQuotedCell(std::string& row) {
    std::optional<Cells> cells;
    std::string next;
    for (int lines = 1; !cells.has_value(); ++lines) {
      if (lines == kMostLinesInARow || row.size() > kMiB || !input_.ReadLine(next)) return cells;
      MakePlain(next);
      row += " " + next;
      cells = SplitCells(row, header_->separator());
    }
    tally_.Note(fmt::format("the row at line {} has a quoted cell of several lines", number_));
    return cells;
  }

  // Tried second, as "#" may as well be in a label. Nothing if the row ends in no comment.
  std::optional<Status> AddWithoutComment(std::string_view row) {
    for (size_t i = 1; i < row.size(); ++i) {
      if (!absl::ascii_isblank(row[i - 1]) || !IsComment(row.substr(i))) continue;
      const std::optional<Cells> cells = SplitCells(row.substr(0, i), header_->separator());
      return cells.has_value() ? std::optional(header_->AddRow(*cells, tally_)) : std::nullopt;
    }
    return std::nullopt;
  }

  void Accept() {
    ReportHeldErrors();
    Recognize(TableFormat());
    strict_ = !header_->IsBlas();
    if (std::exchange(confirmed_, true)) return;
    if (const std::vector<std::string> unread = header_->UnreadColumns(); !unread.empty()) {
      tally_.Note(fmt::format("columns that are not read: {}", fmt::join(unread, ", ")));
    }
  }

  void Reject(const Status& error) {
    constexpr size_t kMostHeld = 100;
    if (!formats_.empty()) return tally_.Check(number_, error);
    if (held_errors_.size() == kMostHeld) return PassOver(number_);
    held_errors_.emplace_back(number_, error);
  }

  void FinishTableWithNoGoodRow() {
    if (held_errors_.empty() && (header_->IsDoubtful() || commented_)) return;
    ReportHeldErrors();
    Recognize(TableFormat());
  }

  const char* TableFormat() const {
    return header_->IsBlas() ? "hipBLASLt results" : "shape table";
  }

  void ReportHeldErrors() {
    for (const auto& [line, error] : held_errors_) tally_.Check(line, error);
    held_errors_.clear();
  }

  // It was prose, and so were the lines below it.
  void DropHeader() {
    if (!commented_) PassOver(header_line_);
    header_.reset();
    for (const auto& [line, error] : held_errors_) PassOver(line);
    held_errors_.clear();
  }

  void Recognize(std::string_view format) {
    if (std::ranges::count(formats_, format) == 0) formats_.push_back(format);
  }

  void PassOver(int64_t line) {
    if (passed_over_++ == 0 || line < first_passed_over_) first_passed_over_ = line;
  }

  void NoteWhatWasPassedOver() {
    if (formats_.size() > 1) {
      tally_.Note("the file mixes formats, and a call that is in several is counted in each");
    }
    if (passed_over_ == 1) {
      tally_.Note(fmt::format("line {} is not a row, and was passed over", first_passed_over_));
    } else if (passed_over_ > 1) {
      tally_.Note(fmt::format("{} lines are not rows, and were passed over; the first is line {}",
                              passed_over_, first_passed_over_));
    }
  }

  Input& input_;
  std::string_view file_name_;
  Tally& tally_;
  int64_t number_ = 0;
  std::vector<std::string_view> formats_;
  bool is_log_ = false;

  std::optional<Header> header_;
  int64_t header_line_ = 0;
  bool commented_ = false;
  // Whether a good row has followed it.
  bool confirmed_ = false;
  // Whether every line must be a row of `header_`.
  bool strict_ = false;
  // Those of rows below a header that no good row has confirmed yet.
  std::vector<std::pair<int64_t, Status>> held_errors_;

  int64_t passed_over_ = 0;
  int64_t first_passed_over_ = 0;
};

}  // namespace

std::string ReadLines(Input& input, std::string_view file_name, Tally& tally) {
  return LineReader(input, file_name, tally).Read();
}

}  // namespace gemmtune
