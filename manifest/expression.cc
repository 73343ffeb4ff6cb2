#include "manifest/expression.h"

#include <muParser.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.h"

namespace gemmtune {
namespace {

constexpr size_t kLongestText = 1000;

// The default functions and constants go: a parameter may be called `sum` or `_e`.
void DefineLanguage(mu::Parser& parser) {
  parser.ClearConst();
  parser.ClearFun();
  // It would regroup divisions, whose results must be exact wherever they are whole.
  parser.EnableOptimizer(false);
  parser.DefineOprt(
      "%", [](double a, double b) { return std::fmod(a, b); }, mu::prMUL_DIV);
  parser.DefineInfixOprt("!", [](double a) -> double { return a == 0; });
  parser.DefineFun(
      "ceil", +[](double a) { return std::ceil(a); });
  parser.DefineFun(
      "floor", +[](double a) { return std::floor(a); });
  parser.DefineFun(
      "min", +[](double a, double b) { return std::min(a, b); });
  parser.DefineFun(
      "max", +[](double a, double b) { return std::max(a, b); });
}

// To muparser a lone "=" assigns, which would make "m % 2 = 0" and its like mean something.
bool Assigns(std::string_view text) {
  for (size_t at = text.find_first_of("=!<>"); at != std::string_view::npos;) {
    const bool paired = text.substr(at + 1).starts_with('=');
    if (text[at] == '=' && !paired) return true;
    at = text.find_first_of("=!<>", at + (paired ? 2 : 1));
  }
  return false;
}

}  // namespace

struct Expression::State {
  std::string text;
  std::vector<std::string> names;
  std::vector<double> values;  // The parser points into it.
  std::vector<size_t> used;    // Indices of names.
  mu::Parser parser;
};

StatusOr<Expression> Expression::Parse(const std::string& text, std::vector<std::string> names) {
  if (text.size() > kLongestText) {
    return BadInput("an expression has {} characters, and may have {}", text.size(), kLongestText);
  }
  const auto malformed = [&](std::string_view why) {
    return BadInput("{} is not an expression: {}", Quoted(text), why);
  };
  if (Printable(text, text.size()) != text) return malformed("it has a character outside ASCII");
  if (Assigns(text)) return malformed("a comparison is written ==");
  if (text.find("//") != std::string::npos) return malformed("write floor(a / b) for a // b");
  for (const std::string& word : VariablesIn(text)) {
    if (std::ranges::count(names, word) > 0) continue;
    return BadInput("{} uses {}, which is none of {}, or ceil, floor, min and max", Quoted(text),
                    Quoted(word), fmt::join(names, ", "));
  }

  auto state = std::make_unique<State>();
  state->text = text;
  state->values.assign(names.size(), 1);
  state->names = std::move(names);
  mu::Parser& parser = state->parser;
  try {
    DefineLanguage(parser);
    for (size_t i = 0; i < state->names.size(); ++i) {
      parser.DefineVar(state->names[i], &state->values[i]);
    }
    parser.SetExpr(text);
    for (const auto& [name, place] : parser.GetUsedVar()) {
      if (place != nullptr) state->used.push_back(place - state->values.data());
    }
    parser.Eval();
  } catch (const mu::ParserError& error) {
    return malformed(Printable(error.GetMsg(), 200));
  }
  if (parser.GetNumResults() != 1)
    return malformed("it has a comma; give each part its own quotes");
  std::ranges::sort(state->used);
  return Expression(std::move(state));
}

bool Expression::IsFunction(const std::string& name) {
  return name == "ceil" || name == "floor" || name == "min" || name == "max";
}

std::vector<std::string> Expression::VariablesIn(const std::string& text) {
  std::vector<std::string> words = Split(text, " \t\r\n()+-*/%^<>=!&|?:,");
  std::erase_if(words, [](const std::string& word) {
    return word.empty() || (std::isalpha(word[0] & 0x7F) == 0 && word[0] != '_') ||
           IsFunction(word);
  });
  return words;
}

Expression::Expression(std::unique_ptr<State> state) : state_(std::move(state)) {}
Expression::Expression(Expression&&) noexcept = default;
Expression& Expression::operator=(Expression&&) noexcept = default;
Expression::~Expression() = default;

const std::string& Expression::text() const { return state_->text; }

// It cannot throw, as Parse has already compiled and run it.
double Expression::Evaluate(std::span<const double> values) {
  for (const size_t index : state_->used) state_->values[index] = values[index];
  return state_->parser.Eval();
}

std::string Expression::Show(std::span<const double> values) const {
  std::vector<std::string> settings;
  settings.reserve(state_->used.size());
  for (const size_t index : state_->used) {
    settings.push_back(fmt::format("{}={}", state_->names[index], values[index]));
  }
  return fmt::to_string(fmt::join(settings, ", "));
}

}  // namespace gemmtune
