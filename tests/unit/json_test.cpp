#include "models/files/json.hpp"

#include <nlohmann/json.hpp>

#include "tests/support/checks.hpp"
#include "tests/support/temp_folder.hpp"

namespace troupe::test {

BOOST_AUTO_TEST_SUITE(json_files)

BOOST_AUTO_TEST_CASE(a_byte_order_mark_and_crlf_change_nothing) {
  const TempFolder folder;
  const auto file = folder.write("a.json", "\xEF\xBB\xBF{\r\n\"size\": 3\r\n}\r\n");
  BOOST_TEST(read_json_object(file).at("size").get<int>() == 3);
}

BOOST_AUTO_TEST_CASE(errors_name_the_file_and_the_cause) {
  const TempFolder folder;
  CHECK_FAILS(read_json_object(folder.path() / "absent.json"), "absent.json: No such file");
  CHECK_FAILS(read_json_object(folder.write("cut.json", "{\n\"a\": ")), "line 2");
  CHECK_FAILS(read_json_object(folder.write("empty.json", "")), "empty.json is not valid");
  CHECK_FAILS(read_json_object(folder.write("list.json", "[]")), "must hold a JSON object");
  CHECK_FAILS(parse_json(std::string(200, '[') + std::string(200, ']'), "input"), "deeper");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace troupe::test
