#include "kernels/cuda/links.hpp"

#include "kernels/error.hpp"

// NCCL is no part of the CUDA toolkit.
#if __has_include(<nccl.h>)

#include <nccl.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <utility>

#include "kernels/cpu/host.hpp"
#include "kernels/cuda/library.hpp"

namespace troupe::cuda {
namespace {

// Setting up takes about a second, and an enqueue far less.
constexpr std::chrono::seconds patience{30};
using Clock = std::chrono::steady_clock;
// Earlier versions cannot set up two communicators at once from one thread.
constexpr int least_version = 22700;
constexpr int sender = 0;
constexpr int receiver = 1;

struct Api {
  Library library{fmt::format("libnccl.so.{}", NCCL_MAJOR), "ncclGetVersion"};
  TROUPE_IMPORT(ncclCommAbort);
  TROUPE_IMPORT(ncclCommGetAsyncError);
  TROUPE_IMPORT(ncclCommInitRankConfig);
  TROUPE_IMPORT(ncclGetErrorString);
  TROUPE_IMPORT(ncclGetLastError);
  TROUPE_IMPORT(ncclGetUniqueId);
  TROUPE_IMPORT(ncclGetVersion);
  TROUPE_IMPORT(ncclGroupEnd);
  TROUPE_IMPORT(ncclGroupStart);
  TROUPE_IMPORT(ncclRecv);
  TROUPE_IMPORT(ncclSend);
};

const Api& api() {
  static const Api loaded;
  return loaded;
}

/// One end of a communicator of two.
struct End {
  const char* name;
  ncclComm_t communicator = nullptr;
  /// Keeps this end's transfers in order across streams.
  Event transferred = make_event();
  Clock::time_point opened;
  enum class Trial { not_begun, begun, on_stream } trial = Trial::not_begun;

  void open(const ncclUniqueId& id, int rank) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    // A blocking call could never be aborted.
    config.blocking = 0;
    // A transfer holds its multiprocessors while it waits for the other end.
    config.minCTAs = 1;
    config.maxCTAs = 2;
    opened = Clock::now();
    require(api().ncclCommInitRankConfig(&communicator, 2, id, rank, &config));
  }

  void require(ncclResult_t result) const {
    if (result == ncclSuccess || result == ncclInProgress) return;
    fail("the NCCL link {} failed: {} ({}); to do without it, set TROUPE_CUDA=no-nccl", name,
         api().ncclGetErrorString(result), api().ncclGetLastError(nullptr));
  }

  /// Fails if the communicator has.
  bool is_in_progress() const {
    ncclResult_t state = ncclSuccess;
    if (communicator != nullptr) require(api().ncclCommGetAsyncError(communicator, &state));
    require(state);
    return state == ncclInProgress;
  }

  void check_patience(Clock::time_point since) const {
    if (Clock::now() - since < patience) return;
    fail("the NCCL link {} has not answered for {} s; to do without it, set TROUPE_CUDA=no-nccl",
         name, patience.count());
  }

  void settle() const {
    for (const auto start = Clock::now(); is_in_progress(); std::this_thread::yield())
      check_patience(start);
  }

  /// As transfer(), once, but it waits for nothing.
  template <class Enqueue>
  bool has_passed_trial(cudaStream_t stream, const Enqueue& enqueue) {
    if (communicator == nullptr) return true;
    if (is_in_progress()) return false;
    if (trial == Trial::not_begun) {
      require(enqueue());
      trial = Trial::begun;
      return false;
    }
    if (std::exchange(trial, Trial::on_stream) == Trial::begun) record(transferred, stream);
    return has_passed(transferred);
  }

  template <class Enqueue>
  void transfer(cudaStream_t stream, const Enqueue& enqueue) const {
    settle();
    wait_for(transferred, stream);
    require(enqueue());
    // Only then is the transfer on the stream.
    settle();
    record(transferred, stream);
  }
};

class NcclLinks final : public Links {
 public:
  explicit NcclLinks(const Gpu& gpu) : trial_value_(gpu.allocate(sizeof(float))) {}

  ~NcclLinks() override {
    // As one group, or the first abort could wait for a kernel that only the second ends.
    api().ncclGroupStart();
    for (const End* end : {&in_, &out_}) {
      if (end->communicator != nullptr) api().ncclCommAbort(end->communicator);
    }
    api().ncclGroupEnd();
  }

  std::string offer() override {
    ncclUniqueId id{};
    out_.require(api().ncclGetUniqueId(&id));
    out_.open(id, sender);
    return {id.internal, sizeof id.internal};
  }

  void accept(std::string_view offered) override {
    ncclUniqueId id{};
    if (offered.size() != sizeof id.internal)
      fail("an NCCL id has {} bytes, not {}", offered.size(), sizeof id.internal);
    std::memcpy(id.internal, offered.data(), offered.size());
    in_.open(id, receiver);
  }

  bool are_up() override {
    const std::span value(reinterpret_cast<float*>(trial_value_.get()), 1);
    cudaStream_t stream = trial_stream_.get();
    if (in_.has_passed_trial(stream, [&] { return begin_receive(value, stream); }))
      return out_.has_passed_trial(stream, [&] { return begin_send(value, stream); });
    // All earlier shards had loaded before the offer came, so only NCCL can be late.
    in_.check_patience(in_.opened);
    return false;
  }

  void send(std::span<const float> values, cudaStream_t stream) override {
    out_.transfer(stream, [&] { return begin_send(values, stream); });
  }

  void receive(std::span<float> values, cudaStream_t stream) override {
    in_.transfer(stream, [&] { return begin_receive(values, stream); });
  }

  void check_peers() const override {
    in_.is_in_progress();
    out_.is_in_progress();
  }

 private:
  ncclResult_t begin_send(std::span<const float> values, cudaStream_t stream) const {
    return api().ncclSend(values.data(), values.size(), ncclFloat32, receiver, out_.communicator,
                          stream);
  }

  ncclResult_t begin_receive(std::span<float> values, cudaStream_t stream) const {
    return api().ncclRecv(values.data(), values.size(), ncclFloat32, sender, in_.communicator,
                          stream);
  }

  Memory trial_value_;
  Stream trial_stream_ = make_stream();
  End in_{"from the previous shard"};
  End out_{"to the next shard"};
};

/// Containers share a kernel, but each has a loopback of its own.
std::string loopback_identity() {
  char network[64] = "";
  const bool is_known = readlink("/proc/self/ns/net", network, sizeof network - 1) > 0;
  return cpu::host_identity() + (is_known ? network : std::to_string(getpid()));
}

}  // namespace

std::string join_link_group(const Switches& switches, bool trusts_network) {
  if (switches.no_nccl) return "";
  if (!trusts_network) {
    // NCCL has no authentication or encryption, so these override whatever the user has set.
    setenv("NCCL_SOCKET_IFNAME", "=lo", 1);
    setenv("NCCL_NET", "Socket", 1);
    setenv("NCCL_IB_DISABLE", "1", 1);
    setenv("NCCL_OOB_NET_ENABLE", "0", 1);
    setenv("NCCL_RAS_ENABLE", "0", 1);
  }
  // It would give every link the same address.
  unsetenv("NCCL_COMM_ID");
  // NCCL refuses two ranks on one GPU of one host.
  if (switches.nccl_on_one_gpu)
    setenv("NCCL_HOSTID", fmt::format("troupe-{}", getpid()).c_str(), 1);

  int version = 0;
  if (!api().library.problem().empty() || api().ncclGetVersion(&version) != ncclSuccess ||
      version < least_version)
    return "";
  return fmt::format("nccl {} {}", version, trusts_network ? "trusted" : loopback_identity());
}

std::unique_ptr<Links> make_links(const Gpu& gpu) {
  if (!api().library.problem().empty()) fail("NCCL is not available: {}", api().library.problem());
  return std::make_unique<NcclLinks>(gpu);
}

}  // namespace troupe::cuda

#else

namespace troupe::cuda {

std::string join_link_group(const Switches& /*switches*/, bool /*trusts_network*/) {
  return "";
}

std::unique_ptr<Links> make_links(const Gpu& /*gpu*/) {
  fail("this build has no NCCL; install it and build again");
}

}  // namespace troupe::cuda

#endif
