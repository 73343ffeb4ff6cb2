#include "client/cli/flags.h"

#include <algorithm>
#include <cstdlib>

#include "base/text.h"

namespace gemmtune {
namespace {

struct ProblemFlag {
  const char* field;
  const char* value;  // Null for a flag that takes none.
  const char* help;
};

constexpr ProblemFlag kProblemFlags[] = {
    {"op", "NAME", "The operation; gemm by default"},
    {"shape", "MxNxK", "Its extents; TxIxH for experts, TxE for index_shuffle, 1 to 5 for sum"},
    {"dtype", "TYPE", "The inputs' type; bf16 by default for gemm"},
    {"out_dtype", "TYPE", "The result's type"},
    {"layout", "nt|nn|tn|tt", "Whether A and B are transposed; nt by default"},
    {"batch", "B", "The number of independent GEMMs"},
    {"bias", nullptr, "Add a bias"},
    {"norm", nullptr, "Apply RMSNorm to the tokens first"},
    {"activation", "NAME", "relu, silu, gelu or gelu_tanh; a gate also has swiglu_clamped"},
    {"residual", nullptr, "Add a residual last"},
    {"widths", "N1,N2,N3", "linears: how N is shared out"},
    {"weights", "FORMAT", "The weights' quantized format, such as fp8_block, int4 or nvfp4"},
    {"group_size", "G", "int4: the weights that share a scale; 128 by default"},
    {"scale_dtype", "TYPE", "int4: the scales' type; the tokens' by default"},
    {"act_order", nullptr, "int4: the weights' columns are reordered, as by GPTQ's desc_act"},
    {"quantize", nullptr, "8-bit weights: the tokens may be rounded to 8 bits too"},
    {"precise", nullptr, "FP8: promote the accumulator to fp32"},
    {"groups", "G", "The number of experts"},
    {"no_zero_output", nullptr, "Leave the rows past a group's count untouched"},
    {"weight_only", nullptr, "mx_gemm: A is plain bf16"},
    {"top_k", "K", "The experts that each token picks"},
    {"align", "A,B,OUT", "The bytes that divide each operand's address and pitch"},
    {"constant_weights", nullptr, "No work in flight writes the weights"},
};

// "out_dtype" is "--out-dtype", and "--out_dtype" too.
std::string Spellings(const std::string& name) {
  std::string dashed = name;
  std::ranges::replace(dashed, '_', '-');
  return dashed == name ? "--" + name : fmt::format("--{},--{}", dashed, name);
}

std::string CheckNotEmpty(const std::string& text) { return text.empty() ? "it is empty" : ""; }

std::string CheckSeconds(const std::string& text) {
  constexpr double kMostSeconds = 1e7;
  char* end = nullptr;
  const double seconds = std::strtod(text.c_str(), &end);
  if (*end == '\0' && seconds > 0 && seconds <= kMostSeconds) return "";
  return fmt::format("{} is not a number of seconds above 0 and up to {}", Quoted(text),
                     kMostSeconds);
}

}  // namespace

CLI::Option* AddText(CLI::App& app, const std::string& name, std::string& text,
                     const std::string& value, const std::string& help) {
  return app.add_option(name, text, help)->type_name(value)->check(CheckNotEmpty);
}

void AddStoreFlag(CLI::App& app, Options& options) {
  AddText(app, "--db", options.db, "PATH|URL",
          "A file or postgresql://...; by default under $XDG_CACHE_HOME/gemmtune");
}

void AddCommonFlags(CLI::App& app, Options& options) {
  AddText(app, "--server", options.server, "HOST:PORT", "Use this server, and not a private one");
  Credentials& credentials = options.credentials;
  AddText(app, "--token-file", credentials.token_file, "FILE", "The token for that server");
  AddText(app, "--tls-ca", credentials.tls_ca, "FILE|system|none", "Its certificate's authority");
  AddText(app, "--tls-cert", credentials.tls_cert, "FILE", "A certificate to show it");
  AddText(app, "--tls-key", credentials.tls_key, "FILE", "The key of that certificate");
  AddStoreFlag(app, options);
  app.add_flag("--json", options.json, "Print one JSON document");
}

void AddProblemFlags(CLI::App& app, Options& options) {
  for (const ProblemFlag& flag : kProblemFlags) {
    const auto keep = [&options, &flag](const CLI::results_t& texts) {
      options.problem[flag.field] = texts.back();
      return true;
    };
    CLI::Option* const option =
        flag.value == nullptr
            ? app.add_flag(Spellings(flag.field))->each([=](const std::string& text) {
                keep({text});
              })
            : app.add_option(Spellings(flag.field), keep)->type_name(flag.value);
    option->description(flag.help)->group("Problem");
  }
  const auto keep_dims = [&options](const CLI::results_t& texts) {
    options.problem["dims"] = fmt::to_string(fmt::join(texts, ","));
    return true;
  };
  // The second name is tritonbench's.
  app.add_option("--dims," + Spellings("reduce_dim"), keep_dims)
      ->description("sum: the dimensions to add up; all by default")
      ->type_name("D1,D2")
      ->expected(1, -1)
      ->allow_extra_args()
      ->group("Problem");
  app.get_option("--shape")->required();
}

void AddScopeFlags(CLI::App& app, Options& options) {
  app.option_defaults()->group("Candidates");
  app.add_option("--set", options.restrictions, "Only candidates with these values; repeatable")
      ->type_name("NAME=V1,V2")
      ->allow_extra_args(false);
  app.add_option("--family", options.family, "Only this kernel family's candidates")
      ->type_name("NAME");
  app.add_flag(Spellings("use_persistent"), options.use_persistent, "--set persistent=1");
  app.add_flag(Spellings("no_use_persistent"), options.no_use_persistent, "--set persistent=0");
  app.add_flag(Spellings("no_use_tma"), options.no_use_tma, "--set tma=0");
  app.add_flag(Spellings("no_library"), options.no_library, "The vendor's library cannot win");
  app.option_defaults()->group("Options");
}

CLI::Option* AddTargetFlag(CLI::App& app, Options& options) {
  return AddText(app, "--target", options.target, "NAME",
                 "A kind of device that the store knows: h100");
}

void AddDeviceFlag(CLI::App& app, Options& options) {
  AddText(app, "--device", options.device, "cpu|cuda:N|hip:N",
          "By default the first GPU, else the CPU")
      ->excludes(AddTargetFlag(app, options));
}

void AddEffortFlags(CLI::App& app, Options& options) {
  app.add_flag("--exhaustive", options.exhaustive, "Time every candidate");
  app.add_flag("--force", options.force, "Tune even if a winner is stored");
  app.add_option("--budget", options.budget_seconds, "Stop after this long, with the best so far")
      ->type_name("SECONDS")
      ->check(CheckSeconds);
  app.add_option(Spellings("trial_timeout"), options.trial_timeout_seconds,
                 "The time that one launch may take")
      ->type_name("SECONDS")
      ->check(CheckSeconds);
}

CLI::Option* AddWorkloadFile(CLI::App& app, Options& options) {
  CLI::Option* const file =
      AddText(app, "file", options.file, "FILE", "A shape table, log, trace or config.json");
  app.option_defaults()->group("Model configurations");
  AddText(app, "--tokens", options.tokens, "M1,M2", "The token counts to run it at")->needs(file);
  AddText(app, "--tp", options.tensor_parallel, "N", "The GPUs that share each layer")->needs(file);
  app.add_flag("--unfused", options.unfused, "Keep Q, K, V, gate and up apart")->needs(file);
  app.option_defaults()->group("Options");
  return file;
}

}  // namespace gemmtune
