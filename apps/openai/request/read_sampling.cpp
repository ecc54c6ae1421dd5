#include <charconv>
#include <nlohmann/json.hpp>
#include <random>

#include "apps/openai/request/readers.hpp"
#include "kernels/error.hpp"

namespace troupe::openai {
namespace {

// Each is checked for every token.
constexpr std::size_t max_stops = 64;
constexpr std::size_t max_phrase_bytes = 256;
constexpr std::size_t max_bad_words = 2048;
constexpr std::size_t max_stop_tokens = 1024;
// They go with every row of a step, whose message must stay within its limit.
constexpr std::size_t max_biases = 32768;

const std::string& phrase(const Field& field) {
  if (field.text().empty()) field.refuse("is empty; leave it out");
  if (field.text().size() > max_phrase_bytes)
    field.refuse(fmt::format("is longer than {} bytes", max_phrase_bytes));
  return field.text();
}

/// What is not given follows generation_config.json, but as at OpenAI the default is never greedy.
Sampling read_draw(Parameters& body, Sampling sampling) {
  if (sampling.temperature == 0) sampling.temperature = 1;
  sampling.temperature = body["temperature"].number(0, 2).value_or(sampling.temperature);
  sampling.top_k = body["top_k"].count(-1).value_or(sampling.top_k);
  sampling.top_p = body["top_p"].number(0, 1).value_or(sampling.top_p);
  sampling.min_p = body["min_p"].number(0, 1).value_or(sampling.min_p);
  sampling.repetition_penalty =
      body["repetition_penalty"].number(0.01, 100).value_or(sampling.repetition_penalty);
  const std::optional<std::uint64_t> seed = body["seed"].bits();
  sampling.seed = seed ? *seed : std::random_device()();
  return sampling;
}

std::vector<Bias> read_biases(const Field& field, std::uint32_t vocabulary) {
  std::vector<Bias> biases;
  if (field.object(max_biases) == nullptr) return biases;
  for (const auto& [key, value] : field.value().get_ref<const OrderedJson::object_t&>()) {
    std::uint32_t token = 0;
    const auto [end, problem] = std::from_chars(key.data(), key.data() + key.size(), token);
    if (problem != std::errc() || end != key.data() + key.size() || token >= vocabulary ||
        key != std::to_string(token)) {
      field.refuse(fmt::format("has the key \"{:.40}\", but its keys are token ids from 0 to {}",
                               key, vocabulary - 1));
    }
    if (const auto amount = Field(&value, field.path()).number(-100, 100))
      biases.push_back({static_cast<Token>(token), *amount});
  }
  return biases;
}

/// A word has other tokens after a space than at the start of a line.
std::vector<std::vector<Token>> read_bad_words(const Field& field, const ServedModel& served) {
  std::vector<std::vector<Token>> spellings;
  for (const Field& item : field.items(max_bad_words)) {
    const Tokenizer& tokenizer = tokenizer_for(field, served);
    const std::string& given = phrase(item);
    const std::size_t start = given.find_first_not_of(' ');
    const std::string word = start == std::string::npos ? given : given.substr(start);
    spellings.push_back(tokenizer.encode(word, false));
    spellings.push_back(tokenizer.encode(' ' + word, false));
  }
  return spellings;
}

}  // namespace

void read_sampling(Parameters& body, const ServedModel& served, Order& order) {
  constexpr std::uint32_t max_ngram = 256;
  const Model& model = *served.model;
  Request& request = order.request;
  request.sampling = read_draw(body, model.sampling);
  request.rules = {.presence_penalty = body["presence_penalty"].number(-2, 2).value_or(0),
                   .frequency_penalty = body["frequency_penalty"].number(-2, 2).value_or(0),
                   .no_repeat_ngram = body["no_repeat_ngram_size"].count(0, max_ngram).value_or(0),
                   .min_tokens = body["min_tokens"].count(0).value_or(0),
                   .bad_words = read_bad_words(body["bad_words"], served),
                   .logit_bias = read_biases(body["logit_bias"], model.spec.vocabulary)};

  request.end_tokens = body["stop_token_ids"].tokens(model.spec.vocabulary);
  if (request.end_tokens.size() > max_stop_tokens)
    body["stop_token_ids"].refuse(fmt::format("has more than {} items", max_stop_tokens));
  if (!body["ignore_eos"].flag().value_or(false))
    std::ranges::copy(model.end_tokens, std::back_inserter(request.end_tokens));

  const Field stop = body["stop"];
  for (const Field& item : stop.is_text() ? std::vector{stop} : stop.items(max_stops)) {
    tokenizer_for(stop, served);
    order.stops.push_back(phrase(item));
  }
}

}  // namespace troupe::openai
