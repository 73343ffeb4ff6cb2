// The devices of every server that shares a store, as one of those servers sees them.
#pragma once

#include <optional>
#include <span>
#include <stop_token>
#include <string_view>
#include <vector>

#include "db/queue.h"
#include "server/tuning/shared_sweeps.h"
#include "server/tuning/tuner.h"

namespace gemmtune {

// The one kind that a DeviceSelector.target names. The error lists the choices.
StatusOr<v1::Device> MatchTarget(std::string_view target, std::span<const v1::DeviceKind> kinds);

// Safe to call from any thread.
class Fleet {
 public:
  // Both must outlive it.
  Fleet(Store& store, Tuner& tuner) : store_(store), queue_(store), tuner_(tuner) {}

  // The kinds of device that the store knows, and this server's own.
  StatusOr<std::vector<v1::DeviceKind>> Kinds();

  // The device that a request is about, as device.proto describes.
  StatusOr<v1::Device> Resolve(const v1::DeviceSelector& selector);

  // A device of that kind as this or another server has probed it, if one has. What a caller or a
  // snapshot says of a device may be too incomplete to list candidates for.
  StatusOr<std::optional<v1::Device>> Probed(const v1::Device& device);

  // FAILED_PRECONDITION if a job for that kind could only wait: this host has such a device but
  // cannot compile for it, and no server has offered one.
  Status CheckServed(const v1::Device& device);

  // FAILED_PRECONDITION if this host has that kind of device, but no Triton.
  Status CheckTriton(const v1::Device& device) const;

  // Tuner::Tune, here if this server has the kind of device, and else by an urgent job.
  StatusOr<v1::TuneResult> Tune(const v1::TuneRequest& request, const std::stop_token& stop,
                                const ProgressCallback& on_progress);

 private:
  // One of this server's devices that is of the same kind.
  std::optional<v1::Device> OwnLike(const v1::Device& device) const;
  StatusOr<v1::Device> DefaultDevice();
  StatusOr<v1::DeviceKind> KindOf(const v1::Device& device);

  StatusOr<v1::TuneResult> Delegate(const v1::TuneRequest& request, const std::stop_token& stop,
                                    const ProgressCallback& report);
  StatusOr<v1::TuneResult> Await(const v1::Job& job, const std::stop_token& stop,
                                 const ProgressCallback& report);
  StatusOr<v1::TuneResult> ResultOf(const v1::Job& job);

  Store& store_;
  Queue queue_;
  Tuner& tuner_;
  SharedSweeps delegated_;  // Last, so that they end first.
};

}  // namespace gemmtune
