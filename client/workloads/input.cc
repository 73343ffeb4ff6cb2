#include "client/workloads/input.h"

#include <fcntl.h>
#include <iconv.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>

#include "base/numbers.h"
#include "base/text.h"

namespace gemmtune {
namespace {

using namespace std::string_view_literals;

constexpr int64_t kBlockBytes = 64 * kKiB;
constexpr int64_t kMostHeldBytes = 16 * kMiB;

struct Signature {
  std::string_view bytes;
  const char* meaning;
};

constexpr Signature kForeignFiles[] = {
    {"PK\3\4"sv, "a workbook or a ZIP archive; save the sheet as CSV, or unpack it"},
    {"\xD0\xCF\x11\xE0"sv, "a workbook; save the sheet as CSV"},
    {"\x28\xB5\x2F\xFD"sv, "compressed with zstd; unpack it"},
    {"\xFD\x37zXZ"sv, "compressed with xz; unpack it"},
    {"BZh91AY"sv, "compressed with bzip2; unpack it"},
    {"SQLite format 3"sv, "a database, and not a workload file"},
};

// UTF-32LE's mark begins with that of UTF-16LE.
constexpr Signature kByteOrderMarks[] = {
    {"\xFF\xFE\0\0"sv, "UTF-32LE"}, {"\0\0\xFE\xFF"sv, "UTF-32BE"}, {"\xFF\xFE"sv, "UTF-16LE"},
    {"\xFE\xFF"sv, "UTF-16BE"},     {"\xEF\xBB\xBF"sv, nullptr},
};

// Every format is mostly ASCII, so UTF-16 shows in which bytes are zero. Null for anything else.
const char* UnmarkedEncoding(std::string_view start) {
  size_t zeros[2] = {0, 0};
  for (size_t i = 0; i < start.size(); ++i) zeros[i % 2] += start[i] == '\0' ? 1 : 0;
  if (zeros[1] > start.size() / 4 && zeros[0] < zeros[1] / 4) return "UTF-16LE";
  if (zeros[0] > start.size() / 4 && zeros[1] < zeros[0] / 4) return "UTF-16BE";
  return nullptr;
}

}  // namespace

class Input::Source {
 public:
  explicit Source(gzFile file) : file_(file, gzclose) {}

  // Finds the encoding.
  Status Start() {
    GT_RETURN_IF_ERROR(ReadBlock());
    for (const Signature& foreign : kForeignFiles) {
      if (raw_.starts_with(foreign.bytes)) return BadInput("the file is {}", foreign.meaning);
    }
    encoding_ = UnmarkedEncoding(raw_);
    for (const Signature& mark : kByteOrderMarks) {
      if (!raw_.starts_with(mark.bytes)) continue;
      raw_.erase(0, mark.bytes.size());
      encoding_ = mark.meaning;
      break;
    }
    if (encoding_ == nullptr) return OkStatus();
    iconv_t converter = iconv_open("UTF-8", encoding_);
    if (reinterpret_cast<intptr_t>(converter) == -1) {
      return Unmet("this system cannot decode {}; save the file as UTF-8", encoding_);
    }
    converter_.reset(converter);
    return OkStatus();
  }

  // Appends nothing only at the end.
  Status AppendTo(std::string& text) {
    GT_RETURN_IF_ERROR(ReadBlock());
    if (converter_ != nullptr) return Convert(text);
    text += raw_;
    raw_.clear();
    return OkStatus();
  }

 private:
  Status ReadBlock() {
    const size_t kept = raw_.size();
    raw_.resize(kept + kBlockBytes);
    const int bytes = gzread(file_.get(), raw_.data() + kept, kBlockBytes);
    const int error_number = errno;
    raw_.resize(kept + std::max(bytes, 0));
    int code = Z_OK;
    gzerror(file_.get(), &code);
    if (code == Z_OK) return OkStatus();
    if (code == Z_ERRNO) return BadInput("cannot read it: {}", ErrnoText(error_number));
    return BadInput("the gzip data is {}", code == Z_BUF_ERROR ? "cut short" : "damaged");
  }

  // A character that a block ends within stays in `raw_`.
  Status Convert(std::string& text) {
    std::string converted(2 * raw_.size(), '\0');
    char* from = raw_.data();
    char* to = converted.data();
    size_t left = raw_.size();
    size_t room = converted.size();
    const bool stopped = iconv(converter_.get(), &from, &left, &to, &room) == SIZE_MAX;
    if (stopped && (errno != EINVAL || left == raw_.size())) {
      return BadInput("the file begins as {}, but is damaged or goes on in another encoding",
                      encoding_);
    }
    text.append(converted.data(), to);
    raw_.erase(0, raw_.size() - left);
    return OkStatus();
  }

  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  std::unique_ptr<void, int (*)(iconv_t)> converter_{nullptr, iconv_close};
  const char* encoding_ = nullptr;
  std::string raw_;
};

StatusOr<Input> Input::Open(const Path& path) {
  Descriptor descriptor(path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                    : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!descriptor.valid()) return BadInput("cannot open it: {}", ErrnoText(errno));
  gzFile file = gzdopen(descriptor.get(), "rb");
  if (file == nullptr) return Failure("zlib is out of memory");
  descriptor.Release();
  auto source = std::make_unique<Source>(file);
  GT_RETURN_IF_ERROR(source->Start());
  return Input(std::move(source));
}

Input::Input(std::unique_ptr<Source> source) : source_(std::move(source)) {}
Input::Input(Input&&) noexcept = default;
Input::~Input() = default;

bool Input::Refill() {
  if (source_ == nullptr) return false;
  text_.erase(0, std::exchange(position_, 0));
  const size_t before = text_.size();
  held_bytes_ += kBlockBytes;
  status_ = held_bytes_ <= kMostHeldBytes ? source_->AppendTo(text_)
                                          : BadInput("line {} has a row or a value of over {}",
                                                     line_, FormatBytes(kMostHeldBytes));
  if (text_.size() == before) source_.reset();
  return source_ != nullptr;
}

bool Input::ReadLine(std::string& line) {
  line.clear();
  Release();
  for (std::string_view ahead = Ahead(1); !ahead.empty(); ahead = Ahead(1)) {
    const auto end = std::ranges::find_if(ahead, [](char c) { return c == '\n' || c == '\r'; });
    line.append(ahead.begin(), end);
    position_ += end - ahead.begin();
    if (end == ahead.end()) continue;
    const bool after_return = text_[position_++] == '\r';
    if (after_return && Peek() == '\n') ++position_;
    ++line_;
    return true;
  }
  return !line.empty();
}

}  // namespace gemmtune
