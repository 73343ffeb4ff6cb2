#include "client/rpc/channel_closer.h"

#include <chrono>
#include <mutex>
#include <thread>
#include <vector>

namespace gemmtune {
namespace {

using Channels = std::vector<std::shared_ptr<grpc::Channel>>;

bool IsConnecting(const std::shared_ptr<grpc::Channel>& channel) {
  return channel->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_CONNECTING;
}

// Its thread lasts only while it has channels, and does not delay the end of the process.
class ChannelCloser {
 public:
  void Add(std::shared_ptr<grpc::Channel> channel) {
    const std::lock_guard lock(mutex_);
    added_.push_back(std::move(channel));
    if (!running_) std::thread(&ChannelCloser::Run, this).detach();
    running_ = true;
  }

 private:
  static constexpr std::chrono::milliseconds kSweepInterval{100};

  void Run() {
    for (Channels channels; TakeAdded(channels);) {
      // gRPC reads its sockets while a thread waits, so this advances all of them.
      channels.front()->WaitForStateChange(GRPC_CHANNEL_CONNECTING,
                                           std::chrono::system_clock::now() + kSweepInterval);
      std::erase_if(channels, [](const auto& channel) { return !IsConnecting(channel); });
    }
  }

  // Returns whether the thread has any work left.
  bool TakeAdded(Channels& channels) {
    const std::lock_guard lock(mutex_);
    channels.insert(channels.end(), added_.begin(), added_.end());
    added_.clear();
    running_ = !channels.empty();
    return running_;
  }

  std::mutex mutex_;
  Channels added_;
  bool running_ = false;
};

}  // namespace

void CloseChannel(std::shared_ptr<grpc::Channel> channel) {
  static ChannelCloser& closer = *new ChannelCloser;
  if (channel != nullptr && IsConnecting(channel)) closer.Add(std::move(channel));
}

}  // namespace gemmtune
