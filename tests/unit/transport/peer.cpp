#include "tests/unit/transport/peer.hpp"

#include <deque>

namespace troupe::test {

struct Peer::Mailbox {
  std::mutex mutex;
  std::condition_variable filled;
  std::deque<Letter> letters;
};

class Peer::Probe final : public Role {
 public:
  explicit Probe(std::shared_ptr<Mailbox> mailbox) : mailbox_(std::move(mailbox)) {}

  using Role::connect;
  using Role::post;
  using Role::spawn_shard;
  using Role::watch;

 private:
  void receive(Envelope& envelope) override {
    deliver({std::get<Failure>(envelope.message).text, envelope.sender, envelope.handles});
  }

  void on_error(const std::string& text) override { deliver({"error: " + text}); }

  void deliver(Letter letter) {
    const std::lock_guard lock(mailbox_->mutex);
    mailbox_->letters.push_back(std::move(letter));
    mailbox_->filled.notify_one();
  }

  std::shared_ptr<Mailbox> mailbox_;
};

namespace {

auto reply_into(std::future<Peer::Outcome>& future) {
  const auto promise = std::make_shared<std::promise<Peer::Outcome>>();
  future = promise->get_future();
  return [promise](const Handle& actor, const std::string& problem) {
    promise->set_value({actor, problem});
  };
}

}  // namespace

Peer::Peer(const Options& options)
    : mailbox_(std::make_shared<Mailbox>()),
      system_(System::Mode::real, options.key, options.timeout),
      probe_(system_.spawn(std::make_unique<Probe>(mailbox_))),
      address_{options.address.host, system_.publish(probe_, options.address)} {}

Peer::~Peer() {
  system_.stop_actors();
  system_.await_actors();
  // No handle may outlive its system.
  mailbox_->letters.clear();
}

std::future<Peer::Outcome> Peer::dial(const Address& address, std::chrono::milliseconds timeout) {
  std::future<Outcome> outcome;
  call<Probe>(probe_, [=, reply = reply_into(outcome)](Probe& probe) {
    probe.connect(address, timeout, reply);
  });
  return outcome;
}

Handle Peer::connect(const Address& address) {
  const Outcome outcome = await(dial(address));
  if (!outcome.actor) throw std::runtime_error(outcome.problem);
  return outcome.actor;
}

std::future<Peer::Outcome> Peer::spawn_shard(const Handle& node) {
  std::future<Outcome> outcome;
  call<Probe>(probe_, [=, reply = reply_into(outcome)](Probe& probe) {
    probe.spawn_shard(node, patience * 2, reply);
  });
  return outcome;
}

void Peer::post(const Handle& receiver, const std::string& text,
                const std::vector<Handle>& handles) {
  call<Probe>(probe_, [=](Probe& probe) { probe.post(receiver, Failure{text}, handles); });
}

std::future<void> Peer::watch(const Handle& actor) {
  const auto down = std::make_shared<std::promise<void>>();
  std::future<void> future = down->get_future();
  call<Probe>(probe_, [=](Probe& probe) { probe.watch(actor, [down] { down->set_value(); }); });
  return future;
}

Peer::Letter Peer::next_letter() {
  std::unique_lock lock(mailbox_->mutex);
  if (!mailbox_->filled.wait_for(lock, patience, [&] { return !mailbox_->letters.empty(); }))
    throw std::runtime_error("no letter came");
  Letter letter = std::move(mailbox_->letters.front());
  mailbox_->letters.pop_front();
  return letter;
}

}  // namespace troupe::test
