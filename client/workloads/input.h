// A file as a stream of UTF-8 text, however it was compressed or encoded.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/files.h"
#include "base/status.h"

namespace gemmtune {

// Undoes gzip, and UTF-16 or UTF-32 that has a byte-order mark, and drops the mark. Other bytes
// pass as they are. A fault ends the text early and is kept in status(), which explains whatever a
// parser then complains of.
class Input {
 public:
  // "-" is standard input.
  static StatusOr<Input> Open(const Path& path);
  Input(Input&&) noexcept;
  ~Input();

  const Status& status() const { return status_; }

  // The line of the next byte, from 1.
  int64_t line() const { return line_; }

  // Returns at least the next `bytes` bytes, or all that are left.
  std::string_view Ahead(size_t bytes) {
    while (text_.size() - position_ < bytes && Refill()) continue;
    return std::string_view(text_).substr(position_);
  }

  // The next byte, or NUL at the end.
  char Peek() { return position_ < text_.size() || Refill() ? text_[position_] : '\0'; }

  char Take() {
    if (position_ == text_.size() && !Refill()) return '\0';
    const char taken = text_[position_++];
    if (taken == '\n') ++line_;
    return taken;
  }

  // Reads past the next LF, CRLF or CR. False at the end.
  bool ReadLine(std::string& line);

  // The caller has let go of what it read. Reading 16 MiB without this is a fault, which bounds
  // what a parser holds. ReadLine does it itself.
  void Release() { held_bytes_ = 0; }

 private:
  class Source;
  explicit Input(std::unique_ptr<Source> source);

  // False if there is no more.
  bool Refill();

  std::unique_ptr<Source> source_;
  std::string text_;
  size_t position_ = 0;
  int64_t line_ = 1;
  int64_t held_bytes_ = 0;
  Status status_;
};

}  // namespace gemmtune
