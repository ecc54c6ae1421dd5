#include "models/tokenizer/frame.hpp"

#include <optional>

#include "kernels/error.hpp"
#include "models/tokenizer/vocabulary.hpp"

namespace troupe::tokenizer {
namespace {

constexpr std::size_t max_side_tokens = 256;

Frame read_template(const Field& step) {
  Frame frame;
  int texts = 0;
  for (const Field& item : step["single"].items()) {
    if (const Field text = item["Sequence"]) {
      if (text["id"].text() != "A") text["id"].refuse_unknown("A");
      ++texts;
      continue;
    }
    const Field ids = step["special_tokens"][item["SpecialToken"]["id"].text()]["ids"];
    if (!ids) ids.refuse("is missing");
    std::vector<Token>& side = texts == 0 ? frame.before : frame.after;
    for (const Field& id : ids.items()) side.push_back(id.count(max_token));
    if (side.size() > max_side_tokens) {
      step["single"].refuse(fmt::format("adds more than {} tokens", max_side_tokens));
    }
  }
  if (texts != 1) step["single"].refuse("must place the text exactly once");
  return frame;
}

}  // namespace

Frame read_frame(const Field& stage) {
  std::optional<Frame> frame;
  for (const Field& step : steps_of(stage, "processors")) {
    const std::string_view type = step["type"].text();
    if (type == "TemplateProcessing") {
      if (frame) step.refuse("repeats TemplateProcessing");
      frame = read_template(step);
    } else if (type != "ByteLevel") {  // That one changes only offsets.
      step["type"].refuse_unknown("ByteLevel, TemplateProcessing and Sequence");
    }
  }
  return frame.value_or(Frame{});
}

}  // namespace troupe::tokenizer
