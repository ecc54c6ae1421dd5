#include "apps/cluster_file.hpp"

#include <strings.h>
#include <toml++/toml.h>

#include <charconv>

#include "kernels/error.hpp"
#include "models/files/mapped_file.hpp"

namespace troupe {
namespace {

std::string text_of(const toml::node& value, std::string_view key) {
  if (!value.is_string() || value.as_string()->get().empty())
    fail("{} must be a text in quotes", key);
  return value.as_string()->get();
}

void read_setting(std::string_view key, const toml::node& value, NodeEntry& node) {
  if (key == "name") {
    node.options.name = text_of(value, key);
  } else if (key == "address") {
    node.address = parse_address(text_of(value, key));
    if (node.address.port == 0) fail("address needs a port other than 0");
  } else if (key == "device") {
    node.options.device = text_of(value, key);
  } else if (key == "threads") {
    node.options.threads = value.is_number() ? value.value_or(0U) : 0;
    if (node.options.threads == 0 || node.options.threads > max_threads) {
      fail("threads must be a whole number from 1 to {}", max_threads);
    }
  } else if (key == "memory") {
    if (!value.is_string()) fail("memory must be a size in quotes, such as \"8GB\"");
    node.options.limit_bytes = parse_size(text_of(value, key));
  } else {
    fail("unknown key \"{}\"; a node has name, address, device, threads and memory", key);
  }
}

/// `line` follows the reading, for the caller's error.
std::vector<NodeEntry> read_nodes(const toml::table& document, std::size_t& line) {
  bool trusts_network = false;
  for (const auto& [key, value] : document) {
    line = key.source().begin.line;
    if (key == "trusted_network") {
      if (!value.is_boolean()) fail("trusted_network must be true or false");
      trusts_network = value.as_boolean()->get();
    } else if (key != "node") {
      fail("unknown key \"{}\"; a cluster file has only trusted_network and [[node]] tables",
           key.str());
    } else if (!value.is_array_of_tables()) {
      fail("start each node with [[node]], in double brackets");
    }
  }
  if (!document.contains("node"))
    fail("there are no nodes; add a [[node]] table with a name and an address");

  std::vector<NodeEntry> nodes;
  for (const toml::node& table : *document["node"].as_array()) {
    NodeEntry node{.options = {.trusts_network = trusts_network}};
    for (const auto& [key, value] : *table.as_table()) {
      line = key.source().begin.line;
      read_setting(key.str(), value, node);
    }
    line = table.source().begin.line;
    if (node.options.name.empty()) fail("this node has no name");
    if (node.address.host.empty()) fail("node {} has no address", node.options.name);
    for (const NodeEntry& other : nodes) {
      if (other.options.name == node.options.name)
        fail("two nodes have the name {}", node.options.name);
      if (other.address == node.address) fail("two nodes have the address {}", node.address.text());
    }
    nodes.push_back(std::move(node));
  }
  return nodes;
}

}  // namespace

std::vector<NodeEntry> read_cluster_file(const std::filesystem::path& path) {
  constexpr std::size_t max_file_bytes = 1 << 20;
  const MappedFile file(path);
  if (file.bytes().size() > max_file_bytes)
    fail("{} is no cluster file: it is over 1 MiB", path.string());
  std::size_t line = 1;
  try {
    return read_nodes(toml::parse(file.text()), line);
  } catch (const toml::parse_error& error) {
    fail("{}, line {}: not valid UTF-8 TOML: {}", path.string(), error.source().begin.line,
         error.description());
  } catch (const Error& error) {
    fail("{}, line {}: {}", path.string(), line, error.what());
  }
}

std::uint64_t parse_size(std::string_view text) {
  // A bare number is refused: it is as likely to mean gigabytes as bytes.
  constexpr std::pair<const char*, double> units[]{
      {"MB", 1e6}, {"GB", 1e9}, {"TB", 1e12}, {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"TiB", 0x1p40}};
  double number = 0;
  std::string unit(std::from_chars(text.begin(), text.end(), number).ptr, text.end());
  std::erase(unit, ' ');
  for (const auto& [name, bytes] : units) {
    if (strcasecmp(unit.c_str(), name) == 0 && number > 0 && number * bytes < 0x1p63) {
      return static_cast<std::uint64_t>(number * bytes);
    }
  }
  fail("memory \"{}\" must be a number and a unit (MB, GB, TB, MiB, GiB or TiB), such as 8GB",
       text);
}

}  // namespace troupe
