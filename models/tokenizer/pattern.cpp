#include "models/tokenizer/pattern.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <new>

#include "kernels/error.hpp"
#include "models/tokenizer/regex_dialect.hpp"

namespace troupe::tokenizer {
namespace {

template <class Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

std::string describe(int status) {
  PCRE2_UCHAR message[256];
  pcre2_get_error_message(status, message, sizeof message);
  return reinterpret_cast<char*>(message);
}

/// Null on failure, with the cause in `status`.
Owned<pcre2_code> compile(const std::string& source, std::uint32_t options, int& status) {
  const Owned<pcre2_compile_context> context(pcre2_compile_context_create(nullptr),
                                             pcre2_compile_context_free);
  if (!context) throw std::bad_alloc();
  pcre2_set_newline(context.get(), PCRE2_NEWLINE_LF);
  PCRE2_SIZE offset = 0;
  return {pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                        options | PCRE2_UTF, &status, &offset, context.get()),
          pcre2_code_free};
}

/// What one thread needs to run any pattern.
struct Matcher {
  Matcher() {
    if (!context || !data) throw std::bad_alloc();
    pcre2_jit_stack_assign(context.get(), nullptr, stack.get());
  }

  // A repeated group takes stack for each repetition. Only the pages that it touches are resident.
  Owned<pcre2_jit_stack> stack{pcre2_jit_stack_create(1 << 15, 1 << 28, nullptr),
                               pcre2_jit_stack_free};
  Owned<pcre2_match_context> context{pcre2_match_context_create(nullptr), pcre2_match_context_free};
  Owned<pcre2_match_data> data{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
};

}  // namespace

struct Pattern::Code {
  Code(const std::string& source, std::uint32_t options) {
    int status = 0;
    program = compile(source, options, status);
    if (!program) fail("{}", describe(status));
    // Where executable memory is forbidden this fails, and PCRE2 interprets the pattern.
    pcre2_jit_compile(program.get(), PCRE2_JIT_COMPLETE);
  }

  Owned<pcre2_code> program{nullptr, pcre2_code_free};
};

Pattern Pattern::literal(std::string_view text) {
  return Pattern(std::make_shared<Code>(std::string(text), PCRE2_LITERAL));
}

Pattern Pattern::regex(std::string_view expression) {
  const std::string source = to_pcre2(expression, [](const std::string& part) {
    int status = 0;
    return compile(part, 0, status) != nullptr;
  });
  return Pattern(std::make_shared<Code>(source, PCRE2_UCP | PCRE2_MULTILINE));
}

Pattern Pattern::read(const Field& field) {
  const bool is_literal = static_cast<bool>(field["String"]);
  const Field source = field[is_literal ? "String" : "Regex"];
  const std::string_view text = source.text();
  try {
    return is_literal ? literal(text) : regex(text);
  } catch (const Error& error) {
    source.refuse(fmt::format("cannot be compiled: {}", error.what()));
  }
}

std::optional<std::string_view> Pattern::find(std::string_view text, std::size_t from) const {
  thread_local const Matcher matcher;
  // Enough for a linear pattern on any length of text, while an exponential one is stopped.
  const std::size_t steps = std::min<std::size_t>(10'000'000 + 16 * text.size(), UINT32_MAX);
  pcre2_set_match_limit(matcher.context.get(), static_cast<std::uint32_t>(steps));
  // The UTF check would read the rest of the text again for every match.
  const int status =
      pcre2_match(code_->program.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
                  from, PCRE2_NO_UTF_CHECK, matcher.data.get(), matcher.context.get());
  if (status == PCRE2_ERROR_NOMATCH) return std::nullopt;
  if (status < 0) fail("a pattern of tokenizer.json cannot search this text: {}", describe(status));
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(matcher.data.get());
  return text.substr(bounds[0], bounds[1] - bounds[0]);
}

}  // namespace troupe::tokenizer
