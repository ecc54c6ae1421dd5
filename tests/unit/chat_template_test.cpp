#include "models/chat_template.hpp"

#include <future>
#include <nlohmann/json.hpp>

#include "tests/support/checks.hpp"
#include "tests/support/temp_folder.hpp"

namespace troupe::test {
namespace {

constexpr std::string_view turns =
    "{% for m in messages %}\n"
    "<{{ m.role }}>{{ m.content }}\n"
    "{% endfor %}\n"
    "{% if add_generation_prompt %}<assistant>{% endif %}\n";

struct Checkpoint : TempFolder {
  ChatTemplate load() const {
    const auto loaded = ChatTemplate::load(path());
    if (!loaded) fail("no template");
    return *loaded;
  }

  ChatTemplate with(std::string_view source) const {
    write("chat_template.jinja", source);
    return load();
  }

  std::string render(std::string_view variables = "{}") const {
    return load().render(hello, OrderedJson::parse(variables));
  }

  static OrderedJson chat(std::string_view content, std::size_t count = 1) {
    return OrderedJson::array_t(count, {{"role", "user"}, {"content", content}});
  }

  const OrderedJson hello = chat("Hi");
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(chat_template, Checkpoint)

BOOST_AUTO_TEST_CASE(a_checkpoint_may_have_none) {
  BOOST_TEST(!ChatTemplate::load(path()));
  write("tokenizer_config.json", R"({"chat_template": null})");
  BOOST_TEST(!ChatTemplate::load(path()));
}

BOOST_AUTO_TEST_CASE(the_prompt_asks_for_an_answer_unless_told_otherwise) {
  BOOST_TEST(with(turns).render(hello) == "<user>Hi\n<assistant>");
  BOOST_TEST(render(R"({"add_generation_prompt": false})") == "<user>Hi\n");
}

BOOST_AUTO_TEST_CASE(a_template_file_comes_before_the_config) {
  write("tokenizer_config.json", R"({"chat_template": "config"})");
  BOOST_TEST(render() == "config");
  BOOST_TEST(with("file").render(hello) == "file");
}

BOOST_AUTO_TEST_CASE(tools_select_the_tool_use_template) {
  write("tokenizer_config.json", R"({"chat_template": [{"name": "tool_use", "template": "tools"},
      {"name": "default", "template": "plain"}, {"name": "rag", "template": "{% broken"}]})");
  BOOST_TEST(render(R"({"tools": null})") == "plain");
  BOOST_TEST(render(R"({"tools": []})") == "tools");
  std::filesystem::create_directory(path() / "additional_chat_templates");
  write("additional_chat_templates/tool_use.jinja", "tool file");
  BOOST_TEST(render(R"({"tools": []})") == "tool file");
  CHECK_FAILS(render(), "is named \"default\"");
}

BOOST_AUTO_TEST_CASE(special_tokens_come_from_the_config_and_the_older_map) {
  write("chat_template.jinja", "{{ bos_token }} {{ eos_token }} {{ pad_token }} {{ image_token }}");
  const std::string tokens = R"("bos_token": {"content": "<s>"}, "eos_token": "</s>",
      "pad_token": null, "extra_special_tokens": {"image_token": "<img>"}})";
  write("tokenizer_config.json", "{" + tokens);
  write("special_tokens_map.json", R"({"eos_token": {"content": "<end>"}})");
  BOOST_TEST(render() == "<s> <end>  <img>");
  write("tokenizer_config.json", R"({"added_tokens_decoder": {},)" + tokens);
  BOOST_TEST(render() == "<s> </s>  <img>");
  BOOST_TEST(render(R"({"bos_token": "!"})") == "! </s>  <img>");
}

BOOST_AUTO_TEST_CASE(a_byte_order_mark_and_crlf_change_nothing) {
  const std::string clean = with("{% if true %}\na\n{{ 'b\nc' }}{% endif %}\n").render(hello);
  const auto saved = with("\xEF\xBB\xBF{% if true %}\r\na\r\n{{ 'b\r\nc' }}{% endif %}\r\n");
  BOOST_TEST(clean == "a\nb\nc");
  BOOST_TEST(saved.render(hello) == clean);
}

BOOST_AUTO_TEST_CASE(message_text_stays_text) {
  const std::string text = std::string("{{ 1 + 1 }} {% if %} <b>&\r\n%s {} ") + '\0' + "é";
  BOOST_TEST(with(turns).render(chat(text)) == "<user>" + text + "\n<assistant>");
}

BOOST_AUTO_TEST_CASE(variables_keep_their_types_and_order) {
  write("chat_template.jinja", "{{ tools }} {{ documents }} {{ extra }}");
  BOOST_TEST(render(R"({"extra": {"z": [1, -2, 2.0, true, null], "a": "b"}})") ==
             "None None {'z': [1, -2, 2.0, True, None], 'a': 'b'}");
}

BOOST_AUTO_TEST_CASE(null_fields_are_dropped_and_reasoning_gets_its_usual_names) {
  const auto messages = OrderedJson::parse(R"([{"role": "a", "content": null, "reasoning": "r"}])");
  BOOST_TEST(with("{{ messages[0] }}").render(messages) ==
             "{'thinking': 'r', 'role': 'a', 'reasoning': 'r', 'reasoning_content': 'r'}");
}

BOOST_AUTO_TEST_CASE(a_malformed_chat_is_explained) {
  const ChatTemplate loaded = with(turns);
  CHECK_FAILS(loaded.render(OrderedJson::array()), "non-empty list of messages");
  CHECK_FAILS(loaded.render(hello[0]), "non-empty list of messages");
  CHECK_FAILS(loaded.render(OrderedJson::array({"Hi"})),
              "messages[0] must be an object, not string");
  CHECK_FAILS(loaded.render(OrderedJson::parse(R"([{"role": "user"}, {"role": 1}])")),
              "messages[1] needs a \"role\"");
  CHECK_FAILS(loaded.render(chat("\xC3")), "not valid UTF-8");
  CHECK_FAILS(render("[]"), "must be an object, not array");
  CHECK_FAILS(render(R"({"messages": []})"), "may not replace the messages");
}

BOOST_AUTO_TEST_CASE(a_broken_template_names_its_file_and_fails_only_when_used) {
  write("tokenizer_config.json", R"({"chat_template": [3]})");
  CHECK_FAILS(load(), "tokenizer_config.json must be a string, or a list");
  const ChatTemplate broken = with("a\n{% if %}");
  CHECK_FAILS(broken.render(hello), "chat_template.jinja, line 2");
}

BOOST_AUTO_TEST_CASE(a_thousand_turns_of_four_megabytes_render_on_several_threads) {
  const ChatTemplate loaded = with(
      "{% set s = namespace(out='>') %}"
      "{% for m in messages %}{% set s.out = s.out + m.content | trim + '|' %}{% endfor %}"
      "{{ s.out }}");
  const std::string text(4000, 'a');
  const OrderedJson messages = chat(text + " ", 1000);
  std::string expected = ">";
  for (int i = 0; i < 1000; ++i) expected += text + "|";
  auto other = std::async(std::launch::async, [&] { return loaded.render(messages); });
  BOOST_TEST((loaded.render(messages) == expected));
  BOOST_TEST((other.get() == expected));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace troupe::test
