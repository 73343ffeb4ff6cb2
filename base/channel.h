#pragma once

#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

#include "base/files.h"
#include "base/numbers.h"
#include "base/status.h"

namespace gemmtune {

// Whole messages over a connected socket between two processes. Once the other end has closed,
// both directions fail with UNAVAILABLE.
class Channel {
 public:
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  Status Send(std::string_view message) const;

  // CANCELLED or DEADLINE_EXCEEDED leave the channel unusable.
  StatusOr<std::string> Receive(const std::stop_token& stop = {},
                                Clock::time_point deadline = Clock::time_point::max()) const;

  // Blocks until the other end has closed, as it does when its process dies in any way.
  void WaitForHangUp() const;

  // The other end sees a hang-up, even if a forked copy of this process holds the socket too.
  void HangUp() const;

 private:
  Status ReceiveBytes(char* bytes, size_t size, const std::stop_token& stop,
                      Clock::time_point deadline) const;

  Descriptor socket_;
};

}  // namespace gemmtune
