#include "client/cli/progress_bar.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/files.h"
#include "base/text.h"
#include "ops/names.h"

namespace gemmtune {
namespace {

constexpr int kBarWidth = 24;
constexpr const char* kEraseLine = "\r\033[K";

std::string LineOf(const v1::Progress& progress) {
  if (progress.phase() == v1::PHASE_WAITING) return "waiting for another sweep to free the device";
  std::string line =
      fmt::format("{:<10} {}", NameOf(progress.phase()), BarOf(progress.done(), progress.total()));
  if (progress.best_time_us() > 0) line += "  best " + FormatMicros(progress.best_time_us());
  return line;
}

// A line that wraps could not be redrawn.
size_t LongestLine() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col - 1 : 79;
}

}  // namespace

std::string BarOf(int done, int total) {
  const int64_t whole = std::max(total, 1);
  const int64_t filled = std::clamp<int64_t>(done, 0, whole) * kBarWidth / whole;
  return fmt::format("[{:<{}}] {}/{}", std::string(filled, '#'), kBarWidth, done, total);
}

ProgressBar::ProgressBar() : on_terminal_(isatty(STDERR_FILENO) && Environment("TERM") != "dumb") {}

ProgressBar::~ProgressBar() {
  if (drawn_) std::fputs(kEraseLine, stderr);
}

void ProgressBar::Show(const v1::Progress& progress) { ShowLine(LineOf(progress)); }

void ProgressBar::ShowLine(const std::string& line) {
  if (!on_terminal_) return;
  std::fprintf(stderr, "%s%s", kEraseLine, line.substr(0, LongestLine()).c_str());
  drawn_ = true;
}

}  // namespace gemmtune
