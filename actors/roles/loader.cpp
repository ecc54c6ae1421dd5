#include "actors/roles/loader.hpp"

#include <algorithm>
#include <utility>

#include "actors/roles/assembler.hpp"
#include "kernels/error.hpp"

namespace troupe {

void Loader::hold(std::uint64_t request, const Handle& feeder,
                  const std::vector<TensorSpec>& tensors) {
  request_ = request;
  use_feeder(feeder);
  free_all_but(tensors);
  allocate(tensors);
  WeightsWanted wanted;
  for (const TensorSpec& spec : tensors) {
    Held& held = held_.at(spec.tensor.source);
    if (held.is_whole || held.number != 0) continue;
    held.number = ++tensors_numbered_;
    arriving_[held.number] = {spec.tensor.source};
    wanted.tensors.push_back({held.number, spec.tensor.source, held.shape});
  }
  if (!wanted.tensors.empty()) post(feeder_, wanted);
  answer_if_whole();
}

void Loader::note_chunk(std::uint64_t tensor, std::uint64_t bytes, bool is_complete) {
  const auto entry = arriving_.find(tensor);
  if (entry == arriving_.end()) return;
  entry->second.uncredited_bytes -= bytes;
  post(feeder_, Credit{bytes});
  if (!is_complete) return;
  held_.at(entry->second.source).is_whole = true;
  close(tensor);
  answer_if_whole();
}

void Loader::refuse_tensor(std::uint64_t tensor, const std::string& text) {
  if (!arriving_.contains(tensor)) return;
  close(tensor);
  post(feeder_, WeightsWanted{.withdrawn = {tensor}});
  on_error(text);
}

void Loader::receive(Envelope& envelope) {
  const auto* chunk = std::get_if<Chunk>(&envelope.message);
  if (chunk == nullptr) return;
  if (envelope.sender == feeder_ && arriving_.contains(chunk->tensor))
    return pass_on(*chunk, std::move(envelope.bytes));
  post(envelope.sender, Credit{chunk->data.size()});
}

void Loader::on_error(const std::string& text) {
  call<Node>(node_, [request = std::exchange(request_, 0), text](Node& node) {
    node.refuse_weights(request, text);
  });
}

/// What the last feeder left half done starts again, in the same memory.
void Loader::use_feeder(const Handle& feeder) {
  if (feeder == feeder_) return;
  WeightsWanted notice;
  for (const auto& [number, tensor] : arriving_) notice.withdrawn.push_back(number);
  for (const std::uint64_t number : notice.withdrawn) close(number);
  if (!notice.withdrawn.empty()) post(feeder_, notice);
  feeder_ = feeder;
}

void Loader::free_all_but(const std::vector<TensorSpec>& tensors) {
  std::map<std::string_view, WeightShape> kept;
  for (const TensorSpec& spec : tensors) {
    if (kept.emplace(spec.tensor.source, spec.shape()).first->second != spec.shape())
      fail("two shards give tensor {} different shapes", spec.tensor.source);
  }
  WeightsWanted notice;
  for (auto entry = held_.begin(); entry != held_.end();) {
    const auto wanted = kept.find(entry->first);
    if (wanted != kept.end() && wanted->second == entry->second.shape) {
      ++entry;
      continue;
    }
    if (entry->second.number != 0) close(notice.withdrawn.emplace_back(entry->second.number));
    entry = held_.erase(entry);
  }
  if (!notice.withdrawn.empty()) post(feeder_, notice);
}

/// In the programs' order, which tells a device what to keep side by side.
void Loader::allocate(const std::vector<TensorSpec>& tensors) {
  std::map<std::string, std::size_t> places;
  std::vector<WeightShape> shapes;
  for (const TensorSpec& spec : tensors) {
    if (!held_.contains(spec.tensor.source) &&
        places.emplace(spec.tensor.source, shapes.size()).second)
      shapes.push_back(spec.shape());
  }
  if (shapes.empty()) return;
  const Weights created = device_.create_weights(shapes);
  for (const auto& [source, place] : places) held_[source] = {shapes[place], created[place]};
}

void Loader::pass_on(const Chunk& chunk, Bytes bytes) {
  Arriving& tensor = arriving_.at(chunk.tensor);
  if (!tensor.assembler) {
    const Held& held = held_.at(tensor.source);
    tensor.assembler = spawn_child(std::make_unique<Assembler>(
        self(), chunk.tensor, Assembly(tensor.source, held.shape, held.weight)));
  }
  tensor.uncredited_bytes += chunk.data.size();
  call<Assembler>(tensor.assembler, [chunk, message = std::make_shared<Bytes>(std::move(bytes))](
                                        Assembler& assembler) { assembler.accept(chunk); });
}

/// Chunks that its assembler will never report must not stay in the feeder's window.
void Loader::close(std::uint64_t tensor) {
  const Arriving closed = std::move(arriving_.extract(tensor).mapped());
  Held& held = held_.at(closed.source);
  held.number = 0;
  if (!held.is_whole) stop(closed.assembler);
  if (closed.uncredited_bytes > 0) post(feeder_, Credit{closed.uncredited_bytes});
}

void Loader::answer_if_whole() {
  if (request_ == 0 || !arriving_.empty()) return;
  WeightsByName weights;
  for (const auto& [source, held] : held_) weights[source] = held.weight;
  call<Node>(node_, [request = std::exchange(request_, 0), weights = std::move(weights)](
                        Node& node) { node.take_weights(request, weights); });
}

}  // namespace troupe
