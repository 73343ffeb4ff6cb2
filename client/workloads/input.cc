#include "client/workloads/input.h"

#include <fcntl.h>
#include <rapidjson/encodedstream.h>
#include <rapidjson/stringbuffer.h>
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

// A file's bytes, less its gzip, as RapidJSON's concept of an input stream. Zeros follow the last.
class ByteStream {
 public:
  using Ch = char;

  explicit ByteStream(gzFile file) : file_(file, gzclose) { ReadBlock(); }

  const char* Peek4() const { return block_.size() < 4 ? nullptr : block_.data(); }

  char Take() {
    if (position_ < block_.size() || ReadBlock()) return block_[position_++];
    ++taken_past_end_;
    return '\0';
  }

  std::string_view TakeRestOfBlock() {
    return std::string_view(block_).substr(std::exchange(position_, block_.size()));
  }

  int taken_past_end() const { return taken_past_end_; }
  const Status& status() const { return status_; }

 private:
  bool ReadBlock() {
    block_.resize(kBlockBytes);
    const int bytes = gzread(file_.get(), block_.data(), kBlockBytes);
    const int error_number = errno;
    int code = Z_OK;
    gzerror(file_.get(), &code);
    if (code == Z_ERRNO) status_.Update(BadInput("cannot read it: {}", ErrnoText(error_number)));
    if (code == Z_BUF_ERROR) status_.Update(BadInput("the gzip data is cut short"));
    if (code != Z_OK) status_.Update(BadInput("the gzip data is damaged"));
    block_.resize(status_.ok() ? bytes : 0);
    position_ = 0;
    return !block_.empty();
  }

  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  std::string block_;
  size_t position_ = 0;
  int taken_past_end_ = 0;
  Status status_;
};

}  // namespace

// RapidJSON finds the encoding and decodes it. It reads one code unit ahead.
class Input::Source {
 public:
  explicit Source(gzFile file) : bytes_(file), units_(bytes_) {}

  // Appends nothing only at the end.
  Status AppendTo(std::string& text) {
    if (units_.GetType() == rapidjson::kUTF8) {
      // The bytes are not checked, so that a label in Latin-1 does no harm.
      if (bytes_.taken_past_end() > 0) return bytes_.status();
      const std::string_view rest = bytes_.TakeRestOfBlock();
      text += static_cast<char>(units_.Peek());
      text += rest;
      units_.Take();
      return bytes_.status();
    }
    if (!units_.HasBOM()) {
      return BadInput("the file is UTF-16 or UTF-32 with no byte-order mark; save it as UTF-8");
    }
    rapidjson::StringBuffer utf8;
    bool sound = true;
    while (sound && bytes_.taken_past_end() == 0 && utf8.GetSize() < kBlockBytes) {
      sound = rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>::Transcode(
          units_, utf8);
    }
    text.append(utf8.GetString(), utf8.GetSize());
    if (!bytes_.status().ok() || (sound && bytes_.taken_past_end() % 2 == 0))
      return bytes_.status();
    return BadInput("the file begins as UTF-16 or UTF-32, but is damaged or changes its encoding");
  }

 private:
  ByteStream bytes_;
  rapidjson::AutoUTFInputStream<unsigned, ByteStream> units_;
};

StatusOr<Input> Input::Open(const Path& path) {
  Descriptor descriptor(path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                    : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!descriptor.valid()) return BadInput("cannot open it: {}", ErrnoText(errno));
  gzFile file = gzdopen(descriptor.get(), "rb");
  if (file == nullptr) return Failure("zlib is out of memory");
  descriptor.Release();
  Input input(std::make_unique<Source>(file));
  for (const Signature& foreign : kForeignFiles) {
    if (input.Ahead(foreign.bytes.size()).starts_with(foreign.bytes)) {
      return BadInput("the file is {}", foreign.meaning);
    }
  }
  return input;
}

Input::Input(std::unique_ptr<Source> source) : source_(std::move(source)) {}
Input::Input(Input&&) noexcept = default;
Input::~Input() = default;

bool Input::Refill() {
  if (source_ == nullptr) return false;
  text_.erase(0, std::exchange(position_, 0));
  const size_t before = text_.size();
  status_ = held_bytes_ < kMostHeldBytes ? source_->AppendTo(text_)
                                         : BadInput("line {} has a row or a value of over {}",
                                                    line_, FormatBytes(kMostHeldBytes));
  held_bytes_ += text_.size() - before;
  if (text_.size() == before || !status_.ok()) source_.reset();
  return text_.size() > before;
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
