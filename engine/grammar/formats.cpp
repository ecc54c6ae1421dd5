#include "engine/grammar/formats.hpp"

#include <map>

#include "kernels/error.hpp"

namespace troupe::grammar {
namespace {

using Patterns = std::map<std::string, std::string, std::less<>>;

void add_times(Patterns& patterns) {
  const std::string year = R"(([1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9]))";
  const std::string fourth = "(0[48]|[2468][048]|[13579][26])";
  const std::string day =
      R"(((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))";
  const std::string date = fmt::format(R"(({0}-{1}|(\d\d{2}|{2}00)-02-29))", year, day, fourth);
  const std::string time =
      fmt::format(R"({0}:[0-5]\d(\.\d{{1,9}})?(Z|[+-]{0}))", R"(([01]\d|2[0-3]):[0-5]\d)");
  const std::string clock = "T(#H(#M(#S)?)?|#M(#S)?|#S)";
  std::string duration = fmt::format("P((#Y(#M(#D)?)?|#M(#D)?|#D)({0})?|{0}|#W)", clock);
  for (std::size_t at = duration.find('#'); at != duration.npos; at = duration.find('#'))
    duration.replace(at, 1, R"(\d{1,6})");
  patterns.insert(
      {{"date", date}, {"time", time}, {"date-time", date + "T" + time}, {"duration", duration}});
}

void add_addresses(Patterns& patterns) {
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  patterns["ipv4"] = fmt::format(R"({0}(\.{0}){{3}})", octet);

  const auto groups = [](int least, int most) {
    if (most == 0) return std::string();
    return fmt::format("({0}(:{0}){{{1},{2}}}){3}", R"([\da-fA-F]{1,4})",
                       least == 0 ? 0 : least - 1, most - 1, least == 0 ? "?" : "");
  };
  std::string& ipv6 = patterns["ipv6"] = groups(8, 8);
  for (int before = 0; before < 8; ++before)
    ipv6 += "|" + groups(before, before) + "::" + groups(0, 7 - before);

  // Five labels of up to 40 characters and a last one stay within the 253 of a name.
  const std::string label = R"([a-zA-Z\d]([a-zA-Z\d-]{0,38}[a-zA-Z\d])?)";
  const std::string host = fmt::format(R"({0}(\.{0}){{0,5}})", label);
  patterns["hostname"] = patterns["idn-hostname"] = host;
  patterns["email"] = patterns["idn-email"] =
      fmt::format(R"([\w%+'-]+(\.[\w%+'-]+)*@({}\.){{1,3}}[a-zA-Z]{{2,24}})", label);

  const std::string unit = R"(([\w.~!$&'()*+,;=:@-]|%[\da-fA-F]{2}))";
  const std::string tail = fmt::format(R"((\?({0}|[/?])*)?(#({0}|[/?])*)?)", unit);
  const std::string uri = fmt::format(
      R"(([a-z][a-z\d+.-]{{0,15}}://[a-zA-Z\d]+([.-][a-zA-Z\d]+)*(:\d{{1,4}})?(/{0}*)*|(urn:[a-z]{{2,31}}|mailto|tel):{0}+){1})",
      unit, tail);
  patterns["uri"] = patterns["iri"] = patterns["url"] = uri;
  patterns["uri-reference"] = patterns["iri-reference"] =
      fmt::format(R"({0}|(/?[\w.~-]+(/{1}*)*|/)?{2})", uri, unit, tail);
}

Patterns all_patterns() {
  Patterns patterns{{"json-pointer", "(/([^/~]|~[01])*)*"}};
  add_times(patterns);
  add_addresses(patterns);
  constexpr std::string_view uuid = "{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}";
  constexpr std::string_view hex = R"([\da-fA-F])";
  patterns["uuid"] = fmt::format(uuid, hex, hex, hex);
  for (const char version : std::string_view("1345678"))
    patterns[std::string("uuid") + version] = fmt::format(uuid, hex, version, "[89abAB]");
  return patterns;
}

}  // namespace

std::string format_pattern(std::string_view name) {
  static const Patterns patterns = all_patterns();
  if (name == "regex" || name == "uri-template" || name == "relative-json-pointer")
    fail("is \"{}\", which cannot be enforced; use a pattern", name);
  const auto found = patterns.find(name);
  return found == patterns.end() ? "" : "^(" + found->second + ")$";
}

}  // namespace troupe::grammar
