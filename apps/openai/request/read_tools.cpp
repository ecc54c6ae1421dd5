#include <algorithm>
#include <nlohmann/json.hpp>

#include "apps/openai/request/readers.hpp"

namespace troupe::openai {
namespace {

constexpr std::size_t max_tools = 512;
constexpr std::size_t max_name_bytes = 128;

bool is_name_symbol(char symbol) {
  return std::isalnum(static_cast<unsigned char>(symbol)) != 0 ||
         std::string_view("_-.:/").find(symbol) != std::string_view::npos;
}

Field function_of(const Field& tool) {
  tool["type"].one_of({"function"});
  return tool["function"];
}

struct Tool {
  ToolSchema schema;
  bool is_strict;
};

auto find(const std::vector<Tool>& tools, const std::string& name) {
  return std::ranges::find_if(tools, [&](const Tool& tool) { return tool.schema.name == name; });
}

std::vector<Tool> read_offer(const Field& list) {
  // As at OpenAI, a function without parameters takes no arguments.
  static const OrderedJson no_arguments{{"additionalProperties", false}};
  std::vector<Tool> tools;
  for (const Field& item : list.items(max_tools)) {
    const Field function = function_of(item);
    const std::string& name = function["name"].text();
    if (name.empty() || name.size() > max_name_bytes || !std::ranges::all_of(name, is_name_symbol))
      function["name"].refuse("must be 1 to 128 letters, digits or any of _-.:/");
    if (find(tools, name) != tools.end()) function["name"].refuse("is given twice");
    const Field parameters = function["parameters"];
    tools.push_back({{name, {parameters ? parameters.object() : &no_arguments, parameters.path()}},
                     function["strict"].flag().value_or(false)});
  }
  return tools;
}

std::vector<Tool> pick(const std::vector<Tool>& offer, const std::vector<Field>& wanted) {
  std::vector<Tool> picked;
  for (const Field& item : wanted) {
    const Field name = function_of(item)["name"];
    const auto found = find(offer, name.text());
    if (found == offer.end()) name.refuse("is not among the tools");
    if (find(picked, name.text()) == picked.end()) picked.push_back(*found);
  }
  return picked;
}

}  // namespace

bool read_tools(Parameters& body, const ServedModel& served, Order& order, AnswerForm& form) {
  std::vector<Tool> tools = read_offer(body["tools"]);
  const std::size_t offered = tools.size();
  form.parallel_calls = body["parallel_tool_calls"].flag().value_or(true);
  const Field choice = body["tool_choice"];
  std::string_view mode = "auto";
  if (choice.is_text()) {
    mode = choice.one_of({"none", "auto", "required"});
  } else if (choice && choice["type"].one_of({"function", "allowed_tools"}) == "function") {
    mode = "required";
    tools = pick(tools, {choice});
    form.parallel_calls = false;
  } else if (choice) {
    mode = choice["allowed_tools"]["mode"].one_of({"auto", "required"});
    tools = pick(tools, choice["allowed_tools"]["tools"].items(max_tools));
  }
  const bool is_required = mode == "required";
  if (is_required && tools.empty()) choice.refuse("requires a call, but there are no tools");
  if (mode == "none" || tools.empty()) return false;

  const ToolSyntax syntax = served.format.tools;
  if (syntax == ToolSyntax::none || syntax == ToolSyntax::unknown) {
    body["tools"].refuse(syntax == ToolSyntax::none
                             ? "is not supported by this model, whose chat template ignores tools"
                             : "is not supported for this model, whose calls Troupe cannot read",
                         "unsupported_parameter");
  }
  order.shape.syntax = form.syntax = syntax;
  order.allows_parallel_calls = form.parallel_calls;
  if (is_required) form.content = AnswerForm::Content::none;
  for (const Tool& tool : tools) {
    order.shape.tool_names.push_back(tool.schema.name);
    form.tools.push_back(tool.schema);
    if (!is_required && !tool.is_strict) form.tools.back().parameters.schema = nullptr;
  }
  return is_required || tools.size() < offered || std::ranges::any_of(tools, &Tool::is_strict);
}

}  // namespace troupe::openai
