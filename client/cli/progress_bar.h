#pragma once

#include <string>

#include "gemmtune/v1/tuner.pb.h"

namespace gemmtune {

// "[######      ] 12/25".
std::string BarOf(int done, int total);

// A line on standard error that is redrawn in place, and erased when this goes. Where that is no
// terminal, it shows nothing.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  bool on_terminal() const { return on_terminal_; }

  void Show(const v1::Progress& progress);
  void ShowLine(const std::string& line);

 private:
  bool on_terminal_;
  bool drawn_ = false;
};

}  // namespace gemmtune
