#include "tests/simulation/network.hpp"

#include <caf/actor_system.hpp>
#include <caf/io/middleman.hpp>
#include <caf/io/network/test_multiplexer.hpp>
#include <caf/io/scribe.hpp>
#include <caf/scheduler/test_coordinator.hpp>
#include <list>
#include <map>
#include <random>

namespace troupe::test {
namespace {

constexpr std::uint16_t first_port = 7000;

using Agenda = std::multimap<Time, std::function<void()>>;

struct Host final : Runner {
  Host(Agenda& shared_agenda, const Time& clock) : agenda(shared_agenda), now(clock) {}

  void submit(std::function<void()> job) override {
    busy_until = std::max(busy_until, now) + job_time;
    agenda.emplace(busy_until, std::move(job));
  }

  Agenda& agenda;
  const Time& now;
  System system{System::Mode::simulated};
  caf::scheduler::test_coordinator& scheduler =
      dynamic_cast<caf::scheduler::test_coordinator&>(system.caf().scheduler());
  caf::io::network::test_multiplexer& sockets =
      dynamic_cast<caf::io::network::test_multiplexer&>(system.caf().middleman().backend());
  bool listens = false;
  Time job_time{};
  Time busy_until{};
};

/// One direction between two hosts.
struct Link {
  bool is_cut = false;
  std::function<void(Bytes&)> tamper;
  Time busy_until{};
  std::uint64_t sent = 0;
  std::uint64_t in_flight = 0;
  std::uint64_t most_in_flight = 0;
};

struct Connection {
  std::size_t client;
  std::size_t server;
  /// The same number names it at both ends.
  caf::io::connection_handle handle;
  enum class State { offered, open, closed } state = State::offered;
};

}  // namespace

struct Network::World {
  World(std::uint32_t seed, LinkModel given) : model(given), random(seed) {}

  /// CAF's test sockets connect only to what has been offered in advance.
  void offer(std::size_t client, std::size_t server) {
    const auto handle = caf::io::connection_handle::from_int(++connections_made);
    hosts[client]->sockets.provide_scribe(address(server).host, address(server).port, handle);
    connections.push_back({client, server, handle});
  }

  void accept_if_dialled(Connection& connection) {
    const Address target = address(connection.server);
    if (hosts[connection.client]->sockets.has_pending_scribe(target.host, target.port)) return;
    Host& server = *hosts[connection.server];
    connection.state = Connection::State::open;
    offer(connection.client, connection.server);
    if (!server.listens) return reset(connection);
    const auto acceptor = caf::io::accept_handle::from_int(1);
    server.sockets.add_pending_connect(acceptor, connection.handle);
    server.sockets.accept_connection(acceptor);
  }

  void reset(Connection& connection) {
    connection.state = Connection::State::closed;
    for (const std::size_t end : {connection.client, connection.server}) {
      agenda.emplace(now + model.latency, [this, end, handle = connection.handle] {
        auto& sockets = hosts[end]->sockets;
        const auto scribe = sockets.impl_ptr(handle);
        if (scribe && !scribe->detached())
          scribe->io_failure(&sockets, caf::io::network::operation::read);
      });
    }
  }

  void transmit(Connection& connection, std::size_t from, std::size_t to) {
    Bytes bytes = std::exchange(hosts[from]->sockets.output_buffer(connection.handle), {});
    Link& link = links[{from, to}];
    if (link.is_cut) return;
    if (hosts[from]->sockets.stopped_reading(connection.handle)) return reset(connection);
    if (bytes.empty()) return;
    if (link.tamper) link.tamper(bytes);
    link.sent += bytes.size();
    link.most_in_flight = std::max(link.most_in_flight, link.in_flight += bytes.size());
    const Time jitter(random() % (model.latency.count() / 10 + 1));
    const std::chrono::duration<double> on_wire(static_cast<double>(bytes.size()) /
                                                model.bytes_per_s);
    link.busy_until =
        std::max(link.busy_until, now) + std::chrono::duration_cast<Time>(on_wire) + jitter;
    agenda.emplace(
        link.busy_until + model.latency, [this, &connection, &link, to, bytes = std::move(bytes)] {
          link.in_flight -= bytes.size();
          if (connection.state == Connection::State::closed) return;
          trace = trace * 1'000'003 + static_cast<std::uint64_t>(now.count()) * hosts.size() + to;
          Bytes& inbox = hosts[to]->sockets.virtual_network_buffer(connection.handle);
          inbox.insert(inbox.end(), bytes.begin(), bytes.end());
        });
  }

  /// Runs one waiting actor or socket event on each host. Returns whether there was any.
  bool run_hosts() {
    bool ran = false;
    for (const auto& host : hosts) {
      auto& jobs = host->scheduler.jobs;
      if (!jobs.empty() && random() % 2 == 0) {
        std::swap(jobs.front(), jobs[random() % jobs.size()]);
        host->scheduler.run_once();
        ran = true;
      } else {
        ran |= host->sockets.try_exec_runnable() || host->sockets.try_read_data() || !jobs.empty();
      }
    }
    return ran;
  }

  /// Does all that takes no time.
  void settle() {
    while (run_hosts()) {
    }
    for (Connection& connection : connections) {
      if (connection.state == Connection::State::offered) accept_if_dialled(connection);
      if (connection.state == Connection::State::open)
        transmit(connection, connection.client, connection.server);
      if (connection.state == Connection::State::open)
        transmit(connection, connection.server, connection.client);
    }
  }

  void advance(Time limit) {
    Time next = agenda.empty() ? limit : std::min(limit, agenda.begin()->first);
    for (const auto& host : hosts) {
      const auto& clock = host->scheduler.clock();
      if (clock.has_pending_timeout())
        next = std::min(next, now + (clock.schedule().begin()->first - clock.now()));
    }
    for (const auto& host : hosts) host->scheduler.advance_time(next - now);
    now = next;
    while (!agenda.empty() && agenda.begin()->first <= now)
      agenda.extract(agenda.begin()).mapped()();
  }

  LinkModel model;
  std::mt19937 random;
  Time now{};
  std::vector<std::unique_ptr<Host>> hosts;
  Agenda agenda;
  std::map<std::pair<std::size_t, std::size_t>, Link> links;
  std::list<Connection> connections;
  std::int64_t connections_made = 0;
  std::uint64_t trace = 0;
};

Network::Network(std::size_t hosts, std::uint32_t seed, LinkModel links)
    : world_(std::make_unique<World>(seed, links)) {
  for (std::size_t host = 0; host < hosts; ++host) {
    world_->hosts.push_back(std::make_unique<Host>(world_->agenda, world_->now));
  }
}

Network::~Network() {
  for (const auto& host : world_->hosts) host->system.stop_actors();
  world_->settle();
  for (std::size_t host = 0; host < world_->hosts.size(); ++host) crash(host);
  run_for(2 * world_->model.latency);
  world_->agenda.clear();
  for (const auto& host : world_->hosts) host->scheduler.clock().cancel_all();
}

System& Network::system(std::size_t host) {
  return world_->hosts[host]->system;
}

Address Network::address(std::size_t host) {
  return {"127.0.0.1", static_cast<std::uint16_t>(first_port + host)};
}

void Network::publish(std::size_t host, const Handle& actor) {
  world_->hosts[host]->sockets.provide_acceptor(address(host).port,
                                                caf::io::accept_handle::from_int(1));
  world_->hosts[host]->listens = true;
  system(host).publish(actor, address(host));
  for (std::size_t client = 0; client < world_->hosts.size(); ++client) {
    if (client != host) world_->offer(client, host);
  }
}

Runner& Network::runner(std::size_t host, Time job_time) {
  world_->hosts[host]->job_time = job_time;
  return *world_->hosts[host];
}

bool Network::run_until(const std::function<bool()>& done, Time limit) {
  for (const Time end = now() + limit;; world_->advance(end)) {
    world_->settle();
    if (done()) return true;
    if (now() >= end) return false;
  }
}

void Network::run_for(Time duration) {
  run_until([] { return false; }, duration);
}

Time Network::now() const {
  return world_->now;
}

void Network::cut(std::size_t one, std::size_t other) {
  world_->links[{one, other}].is_cut = world_->links[{other, one}].is_cut = true;
}

void Network::crash(std::size_t host) {
  world_->hosts[host]->listens = false;
  for (Connection& connection : world_->connections) {
    const bool touches = connection.client == host || connection.server == host;
    if (touches && connection.state == Connection::State::open) world_->reset(connection);
  }
}

void Network::tamper(std::size_t from, std::size_t to, std::function<void(Bytes&)> change) {
  world_->links[{from, to}].tamper = std::move(change);
}

std::uint64_t Network::bytes_sent(std::size_t from, std::size_t to) const {
  return world_->links[{from, to}].sent;
}

std::uint64_t Network::most_bytes_in_flight(std::size_t from, std::size_t to) const {
  return world_->links[{from, to}].most_in_flight;
}

std::uint64_t Network::trace() const {
  return world_->trace;
}

}  // namespace troupe::test
