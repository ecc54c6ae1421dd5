#include "models/files/json.hpp"

#include <nlohmann/json.hpp>

#include "kernels/error.hpp"
#include "models/files/mapped_file.hpp"

namespace troupe {
namespace {

constexpr int max_depth = 128;

// The parser does not recurse, but copying, printing and converting a document do.
template <class Document>
bool nests_within(const Document& value, int depth) {
  if (!value.is_structured()) return true;
  return depth > 0 && std::all_of(value.begin(), value.end(), [depth](const Document& child) {
           return nests_within(child, depth - 1);
         });
}

}  // namespace

template <class Document>
Document parse_json(std::string_view text, std::string_view origin) {
  try {
    Document document = Document::parse(text);
    if (!nests_within(document, max_depth)) fail("{} nests deeper than {}", origin, max_depth);
    return document;
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    fail("{} is not valid UTF-8 JSON: {:.200}", origin, cause.substr(cause.find("] ") + 2));
  }
}

template Json parse_json<Json>(std::string_view, std::string_view);
template OrderedJson parse_json<OrderedJson>(std::string_view, std::string_view);

Json read_json_object(const std::filesystem::path& path) {
  Json document = parse_json(MappedFile(path).text(), path.string());
  if (!document.is_object()) fail("{} must hold a JSON object", path.string());
  return document;
}

}  // namespace troupe
