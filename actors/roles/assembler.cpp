#include "actors/roles/assembler.hpp"

#include "actors/roles/loader.hpp"

namespace troupe {

void Assembler::accept(const Chunk& chunk) {
  assembly_.accept(chunk);
  const bool is_complete = assembly_.is_complete();
  call<Loader>(loader_, [tensor = tensor_, bytes = chunk.data.size(), is_complete](Loader& loader) {
    loader.note_chunk(tensor, bytes, is_complete);
  });
  if (is_complete) quit();
}

void Assembler::on_error(const std::string& text) {
  call<Loader>(loader_,
               [tensor = tensor_, text](Loader& loader) { loader.refuse_tensor(tensor, text); });
  quit();
}

}  // namespace troupe
