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

#include "kernels/cpu/host.hpp"
#include "kernels/cuda/library.hpp"

namespace troupe::cuda {
namespace {

// Setting up takes about a second, and an enqueue far less.
constexpr std::chrono::seconds patience{30};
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

  void open(const ncclUniqueId& id, int rank) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    // A blocking call could never be aborted.
    config.blocking = 0;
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

  void settle() const {
    const auto deadline = std::chrono::steady_clock::now() + patience;
    while (is_in_progress()) {
      if (std::chrono::steady_clock::now() > deadline) {
        fail(
            "the NCCL link {} has not answered for {} s; to do without it, set TROUPE_CUDA=no-nccl",
            name, patience.count());
      }
      std::this_thread::yield();
    }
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

  void send(std::span<const float> values, cudaStream_t stream) override {
    out_.transfer(stream, [&] {
      return api().ncclSend(values.data(), values.size(), ncclFloat32, receiver, out_.communicator,
                            stream);
    });
  }

  void receive(std::span<float> values, cudaStream_t stream) override {
    in_.transfer(stream, [&] {
      return api().ncclRecv(values.data(), values.size(), ncclFloat32, sender, in_.communicator,
                            stream);
    });
  }

  void check_peers() const override {
    in_.is_in_progress();
    out_.is_in_progress();
  }

 private:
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
  if (!api().library.problem().empty() || api().ncclGetVersion(&version) != ncclSuccess) return "";
  return fmt::format("nccl {} {}", version, trusts_network ? "trusted" : loopback_identity());
}

std::unique_ptr<Links> make_links() {
  if (!api().library.problem().empty()) fail("NCCL is not available: {}", api().library.problem());
  return std::make_unique<NcclLinks>();
}

}  // namespace troupe::cuda

#else

namespace troupe::cuda {

std::string join_link_group(const Switches& /*switches*/, bool /*trusts_network*/) {
  return "";
}

std::unique_ptr<Links> make_links() {
  fail("this build has no NCCL; install it and build again");
}

}  // namespace troupe::cuda

#endif
