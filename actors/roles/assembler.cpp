#include "actors/roles/assembler.hpp"

#include "actors/roles/node.hpp"

namespace troupe {

void Assembler::receive(Envelope& envelope) {
  const Chunk& chunk = std::get<Chunk>(envelope.message);
  assembly_.accept(chunk);
  post(feeder_, Credit{chunk.data.size()}, {node_});
  if (!assembly_.is_complete()) return;
  call<Node>(node_, [tensor = tensor_](Node& node) { node.take_assembled(tensor); });
  quit();
}

void Assembler::on_error(const std::string& text) {
  call<Node>(node_, [tensor = tensor_, text](Node& node) { node.refuse_tensor(tensor, text); });
  quit();
}

}  // namespace troupe
