// Text for people, and text from them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace gemmtune {

// `text` in double quotes, escaped and cut short, so that it is safe in a message or a log line.
std::string Quoted(std::string_view text);

// `text` with every byte that is not printable ASCII, a tab or a newline replaced by '?', and cut
// to `limit` bytes. For tools' output on its way into a protobuf string.
std::string Printable(std::string_view text, size_t limit);

// "1.5 GiB".
std::string FormatBytes(double bytes);

// "12.1 us", "3.40 ms".
std::string FormatMicros(double micros);

// The parts of `text` between any of `separators`, trimmed. Empty parts are kept.
std::vector<std::string> Split(std::string_view text, std::string_view separators);

// `name` says what the number is, for the error.
StatusOr<int64_t> ParseWholeNumber(std::string_view name, std::string_view text);

// Numbers that are separated by commas or spaces.
StatusOr<std::vector<int64_t>> ParseWholeNumbers(std::string_view name, std::string_view text);

}  // namespace gemmtune
