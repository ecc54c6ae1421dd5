#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <variant>
#include <vector>

#include "kernels/token.hpp"

namespace troupe {

/// A mistake in the command line, for exit status 2.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Where a model runs. A count of 0 leaves the choice to Troupe.
struct Placement {
  std::uint32_t nodes = 0;
  std::string cluster_file;
  std::string device = "auto";
  std::uint32_t threads = 0;
  std::uint32_t context = 0;
  std::uint32_t prefill_chunk = 0;
};

struct ModelCommand {
  std::string model;
  bool json = false;
};

struct TextCommand : ModelCommand {
  /// "-" stands for stdin.
  std::optional<std::string> text;
};

struct ScoreCommand : TextCommand {
  Placement placement;
  std::vector<Token> token_ids;
  std::uint32_t top_logprobs = 0;
};

/// A sampling option that is not given follows the checkpoint's generation_config.json.
struct RunCommand : ScoreCommand {
  bool raw = false;
  std::optional<std::string> system;
  std::uint32_t max_tokens = UINT32_MAX;
  std::optional<float> temperature;
  std::optional<std::uint32_t> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
  std::optional<std::uint64_t> seed;
  std::vector<std::string> stops;
  bool ignore_eos = false;
};

struct TokenizeCommand : TextCommand {
  bool chat = false;
};

struct BenchCommand : ModelCommand {
  Placement placement;
  std::uint32_t prompt_tokens = 512;
  std::uint32_t gen_tokens = 64;
  std::uint32_t concurrency = 1;
  std::uint32_t repeat = 1;
};

/// A flag wins over the cluster file.
struct NodeCommand {
  std::string config_file;
  std::string name;
  std::string listen;
  std::optional<std::string> device;
  std::optional<std::uint32_t> threads;
  std::optional<std::uint64_t> memory_bytes;
  /// Started by `--nodes`.
  bool is_attached = false;
};

using Command = std::variant<RunCommand, ScoreCommand, TokenizeCommand, BenchCommand, NodeCommand>;

/// Nothing if it has printed the help or the version.
std::optional<Command> parse_command_line(int count, const char* const* arguments);

}  // namespace troupe
