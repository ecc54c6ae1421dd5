#include "actors/transport/link_broker.hpp"

#include <caf/binary_deserializer.hpp>
#include <caf/detail/sync_request_bouncer.hpp>
#include <caf/forwarding_actor_proxy.hpp>
#include <caf/make_actor.hpp>
#include <cstring>

#include "actors/transport/tls_scribe.hpp"
#include "kernels/error.hpp"
#include "messages/messages.hpp"

namespace troupe {
namespace {

namespace basp = caf::io::basp;

// The margin is for a message's handles.
constexpr std::size_t max_frame_bytes = max_message_bytes + (1 << 20);
// How long a handle that came from a third process waits for a link to its own.
constexpr std::chrono::seconds unlinked_proxy_life{30};

// Marks a frame whose payload is just the bytes of a message with no handles, as nearly all are.
// CAF's serialiser would copy them at both ends.
constexpr std::uint8_t bare_flag = 0x80;
// A smaller message shares a TLS record with its header.
constexpr std::size_t least_uncopied_bytes = 16 << 10;

using Handles = std::vector<caf::actor>;

bool can_go_bare(caf::message_id id, const caf::message& message) {
  return id.is_async() && message.match_elements<Bytes, Handles>() &&
         !message.get_as<Bytes>(0).empty() && message.get_as<Handles>(1).empty();
}

template <class Greeting>
Greeting read_greeting(const std::vector<char>& frame) {
  Greeting greeting;
  std::memcpy(&greeting, frame.data(), sizeof greeting);
  if (greeting.mark != Greeting().mark) fail("its greeting is malformed");
  return greeting;
}

}  // namespace

void LinkBroker::configure(Liveness::Policy policy, const std::optional<ClusterKey>& key) {
  policy_ = policy;
  if (key) dialler_.emplace(tls_.emplace(*key));
}

void LinkBroker::publish(const caf::strong_actor_ptr& actor) {
  system().registry().put(actor->id(), actor);
  published_ = actor;
}

caf::behavior LinkBroker::make_behavior() {
  const caf::message_handler own{
      [this](caf::io::new_data_msg& data) { take_bytes(data.handle, data.buf); },
      [this](caf::forward_atom, const caf::strong_actor_ptr& source,
             const std::vector<caf::strong_actor_ptr>& /*stages*/,
             const caf::strong_actor_ptr& receiver, caf::message_id id,
             caf::message& message) { forward(source, receiver, id, message); },
      [this](BrokerCall& call) { call.function(*this); },
      [this](caf::monitor_atom, const caf::strong_actor_ptr& proxy) { announce(proxy); },
      [this](const caf::io::new_connection_msg& accepted) { start_link(accepted.handle); },
      [this](const caf::io::connection_closed_msg& closed) {
        drop(closed.handle, "it closed the connection");
      },
      // A dead proxy sends this when it is destroyed. CAF would kill its successor.
      [](caf::delete_atom, const caf::node_id&, caf::actor_id) {},
  };
  return own.or_else(basp_broker::make_behavior());
}

void LinkBroker::on_exit() {
  doormen_.clear();
  dialler_.reset();
  callers_.clear();
  links_.clear();
  published_ = nullptr;
  basp_broker::on_exit();
}

/// CAF's version would note whoever sent the handle as a route to it.
caf::strong_actor_ptr LinkBroker::make_proxy(caf::node_id node, caf::actor_id actor) {
  if (!node || actor == caf::invalid_actor_id) return nullptr;
  caf::actor_config config;
  return caf::make_actor<caf::forwarding_actor_proxy, caf::strong_actor_ptr>(actor, node, &system(),
                                                                             config, this);
}

/// Asks the actor's process to report its end.
void LinkBroker::announce(const caf::strong_actor_ptr& proxy) {
  if (const auto id = instance.tbl().lookup_direct(proxy->node())) {
    instance.write_monitor_message(context(), wr_buf(*id), proxy->node(), proxy->id());
    return flush(*id);
  }
  call_at(clock().now() + unlinked_proxy_life, [this, proxy](LinkBroker&) {
    if (!instance.tbl().lookup_direct(proxy->node()) &&
        proxies().get(proxy->node(), proxy->id()) == proxy) {
      proxies().erase(proxy->node(), proxy->id(), caf::exit_reason::remote_link_unreachable);
    }
  });
}

void LinkBroker::forward(const caf::strong_actor_ptr& source, const caf::strong_actor_ptr& receiver,
                         caf::message_id id, caf::message& message) {
  // A message of an earlier session must not go out after those that were lost with it.
  if (proxies().get(receiver->node(), receiver->id()) == receiver) {
    if (source) system().registry().put(source->id(), source);
    const auto link = instance.tbl().lookup_direct(receiver->node());
    if (link && source && can_go_bare(id, message)) {
      return send_bare(*link, source->id(), receiver->id(),
                       std::move(message.get_mutable_as<Bytes>(0)));
    }
    if (instance.dispatch(context(), source, {}, receiver->node(), receiver->id(), 0, id, message))
      return;
    proxies().erase(receiver->node(), receiver->id(), caf::exit_reason::remote_link_unreachable);
  }
  caf::detail::sync_request_bouncer{caf::exit_reason::remote_link_unreachable}(source, id);
}

void LinkBroker::send_bare(LinkId id, caf::actor_id source, caf::actor_id receiver, Bytes bytes) {
  basp::header header(basp::message_type::direct_message, bare_flag, bytes.size(), 0, source,
                      receiver);
  basp::instance::write(context(), wr_buf(id), header);
  if (TlsScribe* tls = links_.at(id).tls; tls != nullptr && bytes.size() >= least_uncopied_bytes) {
    tls->queue(std::move(bytes));
  } else {
    write(id, bytes.size(), bytes.data());
  }
  flush(id);
}

void LinkBroker::call_at(Liveness::Time time, std::function<void(LinkBroker&)> function) {
  scheduled_send(this, time, BrokerCall{std::move(function)});
}

void LinkBroker::take_bytes(LinkId id, std::span<const char> delivered) try {
  Link& link = links_.at(id);
  link.liveness.hear(clock().now());
  while (fill_frame(link, delivered)) {
    Bytes frame = link.frame.take();
    switch (link.awaits) {
      case Link::Awaits::hello: take_hello(id, link, read_greeting<Hello>(frame)); break;
      case Link::Awaits::join: take_join(id, link, read_greeting<Join>(frame)); break;
      case Link::Awaits::header: take_header(id, link, frame); break;
      case Link::Awaits::payload: take_payload(id, link, frame); break;
    }
    if (!links_.contains(id)) return;
    static_assert(greeting_bytes == basp::header_size);
    link.frame = FrameBuffer(link.awaits == Link::Awaits::payload ? link.header.payload_len
                                                                  : basp::header_size);
  }
  configure_read(id, caf::io::receive_policy::at_most(link.frame.missing_bytes()));
} catch (const std::exception& error) {
  give_up(id, error.what());
}

/// Returns whether the frame is whole.
bool LinkBroker::fill_frame(Link& link, std::span<const char>& delivered) {
  if (link.tls != nullptr) {
    TlsStream& stream = link.tls->stream();
    link.frame.note_filled(stream.read(link.frame.room(stream.readable_bytes())));
  } else {
    const std::span<char> room = link.frame.room(delivered.size());
    std::copy_n(delivered.begin(), room.size(), room.begin());
    delivered = delivered.subspan(room.size());
    link.frame.note_filled(room.size());
  }
  return link.frame.missing_bytes() == 0;
}

void LinkBroker::take_header(LinkId id, Link& link, std::vector<char>& frame) {
  basp::header& header = link.header;
  if (caf::binary_deserializer(context(), frame)(header)) fail("it sent a malformed frame");
  if (header.payload_len > max_frame_bytes)
    fail("it announced a frame past the limit of {} bytes", max_frame_bytes);
  if (basp::is_heartbeat(header) && header.payload_len == 0) {
    const Duration peer_silence(static_cast<std::int64_t>(header.operation_data));
    if (link.liveness.is_unheard(peer_silence, clock().now()))
      give_up(id, "it no longer hears this process");
    return;
  }
  if (!basp::valid(header) || basp::is_handshake(header) ||
      header.operation == basp::message_type::routed_message) {
    fail("it sent a malformed frame");
  }
  link.awaits = Link::Awaits::payload;
}

void LinkBroker::take_payload(LinkId id, Link& link, std::vector<char>& frame) {
  link.awaits = Link::Awaits::header;
  basp::header& header = link.header;
  if (header.operation != basp::message_type::direct_message || !header.has(bare_flag)) {
    if (instance.handle(context(), id, header, &frame) != basp::await_header)
      fail("it sent a malformed frame");
  } else if (const caf::strong_actor_ptr receiver = system().registry().get(header.dest_actor)) {
    receiver->enqueue(
        caf::make_mailbox_element(proxies().get_or_put(link.peer, header.source_actor),
                                  caf::make_message_id(), {}, std::move(frame), Handles()),
        context());
  }
}

}  // namespace troupe
