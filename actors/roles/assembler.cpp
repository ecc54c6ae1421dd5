#include "actors/roles/assembler.hpp"

#include "actors/roles/node.hpp"

namespace troupe {

void Assembler::receive(Envelope& envelope) {
  const Chunk& chunk = std::get<Chunk>(envelope.message);
  assembly_.accept(chunk);
  const bool is_complete = assembly_.is_complete();
  call<Node>(node_, [tensor = tensor_, bytes = chunk.data.size(), is_complete](Node& node) {
    node.note_chunk(tensor, bytes, is_complete);
  });
  if (is_complete) quit();
}

void Assembler::on_error(const std::string& text) {
  call<Node>(node_, [tensor = tensor_, text](Node& node) { node.refuse_tensor(tensor, text); });
  quit();
}

}  // namespace troupe
