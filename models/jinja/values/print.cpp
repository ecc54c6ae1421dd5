#include "models/jinja/values/print.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/error.hpp"
#include "models/jinja/values/characters.hpp"
#include "models/jinja/values/operators.hpp"

namespace troupe::jinja {
namespace {

void print_real(Text& out, double number) {
  const std::string digits = std::isnan(number) ? "nan" : fmt::format("{}", number);
  out += digits;
  if (digits.find_first_of(".en") == std::string::npos) out += ".0";
}

// Quotes a text. Control characters in `named` get a letter; `other` appends all the rest.
template <class Other>
void quote(Text& out, std::string_view text, char mark, std::string_view named, Other other) {
  constexpr std::string_view letters = "nrtbf";
  const auto plain = [mark](char c) { return c >= ' ' && c <= '~' && c != mark && c != '\\'; };
  out += mark;
  while (true) {
    const std::size_t run = std::find_if_not(text.begin(), text.end(), plain) - text.begin();
    spend_on_bytes(run);
    out += text.substr(0, run);
    text.remove_prefix(run);
    if (text.empty()) break;
    const char first = text.front();
    const char32_t character = pop_front(text);
    if (first == mark || first == '\\') {
      out += {'\\', first};
    } else if (const std::size_t at = named.find(first); at != named.npos) {
      out += {'\\', letters[at]};
    } else {
      other(static_cast<std::uint32_t>(character));
    }
  }
  out += mark;
}

void print_quoted(Text& out, std::string_view text) {
  const char mark = text.find('\'') != text.npos && text.find('"') == text.npos ? '"' : '\'';
  quote(out, text, mark, "\n\r\t", [&](std::uint32_t code) {
    if (is_printable(code)) {
      append_character(out, code);
    } else if (code <= 0xFF) {
      out += fmt::format("\\x{:02x}", code);
    } else {
      out += code <= 0xFFFF ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
    }
  });
}

void print_repr(Text& out, const Value& value);

void print_dict(Text& out, const Dict& dict) {
  out += '{';
  for (const Dict::Entry& entry : dict.entries()) {
    if (&entry != dict.entries().data()) out += ", ";
    print_repr(out, entry.first);
    out += ": ";
    print_repr(out, entry.second);
  }
  out += '}';
}

void print_list(Text& out, const Value& value) {
  const Items& items = value.list().items;
  const bool tuple = value.type_name() == "tuple";
  out += tuple ? '(' : '[';
  for (const Value& item : items) {
    if (&item != items.data()) out += ", ";
    print_repr(out, item);
  }
  out += !tuple ? "]" : items.size() == 1 ? ",)" : ")";
}

void print_repr(Text& out, const Value& value) {
  const Descent descent;
  switch (value.kind()) {
    case Kind::undefined:
    case Kind::none: out += value.type_name(); break;
    case Kind::boolean: out += truthy(value) ? "True" : "False"; break;
    case Kind::integer: out += std::to_string(value.integer()); break;
    case Kind::real: print_real(out, value.real()); break;
    case Kind::string: print_quoted(out, value.text()); break;
    case Kind::list: print_list(out, value); break;
    case Kind::dict: print_dict(out, value.dict()); break;
    case Kind::native:
      out.append("<").append(value.type_name());
      if (const auto* space = dynamic_cast<const Namespace*>(value.object())) {
        print_dict(out += ' ', space->attributes);
      }
      out += '>';
  }
}

struct JsonWriter {
  void write(const Value& value) {
    const Descent descent;
    if (value.is(Kind::string)) {
      write_string(value.text());
    } else if (value.is(Kind::dict)) {
      write_dict(value.dict().entries());
    } else if (is_indexable(value) && !value.is(Flavor::range)) {
      write_all("[]", value.list().items, [&](const Value& item) { write(item); });
    } else {
      out += scalar(value);
    }
  }

  static Text scalar(const Value& value) {
    if (value.is(Kind::none)) return "null";
    if (value.is(Kind::boolean)) return truthy(value) ? "true" : "false";
    if (!value.is_number()) value.mismatch("a value that JSON can hold");
    if (std::isnan(value.real())) return "NaN";
    if (std::isinf(value.real())) return value.real() < 0 ? "-Infinity" : "Infinity";
    return repr(value);
  }

  void write_string(std::string_view text) {
    quote(out, text, '"', "\n\r\t\b\f", [&](std::uint32_t code) {
      if (code >= ' ' && !style.ensure_ascii) {
        append_character(out, code);
      } else if (code <= 0xFFFF) {
        out += fmt::format("\\u{:04x}", code);
      } else {
        out += fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
      }
    });
  }

  void write_dict(Vector<Dict::Entry> entries) {
    if (style.sort_keys) {
      std::stable_sort(entries.begin(), entries.end(), [](const auto& a, const auto& b) {
        return std::is_lt(compare(a.first, b.first));
      });
    }
    write_all("{}", entries, [&](const Dict::Entry& entry) {
      write_string(entry.first.is(Kind::string) ? Text(entry.first.text()) : scalar(entry.first));
      out += style.key_separator;
      write(entry.second);
    });
  }

  template <class Parts, class Write>
  void write_all(std::string_view brackets, const Parts& parts, Write write_part) {
    out += brackets[0];
    ++level;
    for (const auto& part : parts) {
      if (&part != parts.data()) out += style.item_separator;
      break_line();
      write_part(part);
    }
    --level;
    if (!parts.empty()) break_line();
    out += brackets[1];
  }

  void break_line() {
    if (!style.indent) return;
    out += '\n';
    for (int i = 0; i < level; ++i) out += *style.indent;
  }

  const JsonStyle& style;
  Text out;
  int level = 0;
};

}  // namespace

void print(Text& out, const Value& value) {
  if (value.is(Kind::string)) {
    out += value.text();
  } else if (!value.is(Kind::undefined)) {
    print_repr(out, value);
  }
}

Value to_string(const Value& value) {
  if (value.is(Kind::string)) return value;
  return value.is(Kind::undefined) ? Text() : repr(value);
}

Text repr(const Value& value) {
  Text out;
  print_repr(out, value);
  return out;
}

Value escape_html(const Value& value) {
  if (value.is_markup()) return value;
  const Value string = to_string(value);
  spend(string.text().size());
  Text out;
  for (const char byte : string.text()) {
    switch (byte) {
      case '&': out += "&amp;"; break;
      case '<': out += "&lt;"; break;
      case '>': out += "&gt;"; break;
      case '"': out += "&#34;"; break;
      case '\'': out += "&#39;"; break;
      default: out += byte;
    }
  }
  return Value(std::move(out)).as_markup();
}

Text to_json(const Value& value, const JsonStyle& style) {
  JsonWriter writer{style};
  writer.write(value);
  return std::move(writer.out);
}

}  // namespace troupe::jinja
