#pragma once

#include <google/protobuf/util/json_util.h>

#include <cstdlib>
#include <string>

#include "base/text.h"
#include "gemmtune/v1/tuner.pb.h"
#include "tests/client/launcher/fixture.h"

namespace gemmtune {

// The programs that it starts find the stand-in for HIP.
class OverHip : public LauncherTest {
 protected:
  OverHip() {
    const std::string path = fmt::format("{}:{}", WAVE_ROCM, Environment("GEMMTUNE_LIBRARY_PATH"));
    setenv("GEMMTUNE_LIBRARY_PATH", path.c_str(), /*replace=*/1);
    setenv("GEMMTUNE_HIP_CLANG", WAVE_CLANG_WRAPPER, /*replace=*/1);
  }

  Outcome Run(const std::string& line, const std::string& arch = "gfx942") const {
    CommandLine words = Split(line, " ");
    words.insert(words.end(), {"--db", db_});
    return RunCli(words, {"WAVE_ARCH=" + arch});
  }

  // Every candidate that runs must pass the sweep's own checks.
  v1::TuneResult Tune(const std::string& flags, const std::string& arch = "gfx942") const {
    const Outcome outcome = Run("tune --json " + flags, arch);
    EXPECT_TRUE(outcome.exit.ok()) << outcome.err;
    v1::TuneResult result;
    EXPECT_TRUE(google::protobuf::util::JsonStringToMessage(outcome.out, &result).ok());
    EXPECT_EQ(result.winner().device().arch(), arch);
    EXPECT_GT(result.winner().time_us(), 0);
    for (const v1::Trial& trial : result.trials()) {
      if (trial.status() == v1::TRIAL_STATUS_PRUNED) continue;
      EXPECT_EQ(trial.status(), v1::TRIAL_STATUS_TIMED) << trial.reason();
      EXPECT_GT(trial.resources().registers(), 0);
    }
    return result;
  }

  const std::string db_ = scratch_.path() / "store.db";
};

}  // namespace gemmtune
