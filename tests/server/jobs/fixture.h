#pragma once

#include <google/protobuf/util/json_util.h>

#include <string>

#include "base/text.h"
#include "gemmtune/v1/tuner.pb.h"
#include "tests/support/matchers.h"
#include "tests/support/programs.h"

namespace gemmtune {

// The command line on one store, with a workload of tiny problems.
class BatchTest : public testing::Test {
 protected:
  // Returns the arguments of `batch`. One candidate keeps a sweep short. A file may follow a --set.
  std::string Workload(int problems) const {
    std::string text = "M,N,K\n";
    for (int i = 0; i < problems; ++i) text += fmt::format("1,8,{}\n", 16 + i);
    EXPECT_OK(WriteFile(directory_.path() / "shapes.csv", text));
    return "batch --set micro_m=1 @/shapes.csv --set micro_n=4 --set persistent=0";
  }

  // The words are separated by spaces, and "@" stands for the test's directory.
  CommandLine Command(const std::string& line) const {
    CommandLine words = Split(line, " ");
    for (std::string& word : words) {
      if (word.starts_with('@')) word.replace(0, 1, directory_.path());
    }
    if (line.find("--server") == std::string::npos) words.insert(words.end(), {"--db", db_});
    return Cli(words);
  }

  Outcome Run(const std::string& line) const { return Program(Command(line)).Wait(); }

  std::string Output(const std::string& line) const {
    const Outcome outcome = Run(line);
    EXPECT_TRUE(outcome.exit.ok()) << line << ": " << outcome.err;
    return outcome.out;
  }

  // Fields that the message lacks are passed over.
  template <typename Message>
  static Message Parsed(const std::string& json) {
    Message message;
    google::protobuf::util::JsonParseOptions options;
    options.ignore_unknown_fields = true;
    EXPECT_TRUE(google::protobuf::util::JsonStringToMessage(json, &message, options).ok()) << json;
    return message;
  }

  const TemporaryDirectory directory_ = Scratch();
  std::string db_ = directory_.path() / "store.db";
};

}  // namespace gemmtune
