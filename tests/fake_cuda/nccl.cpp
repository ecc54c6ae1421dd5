// A model of NCCL's non-blocking communicators of two ranks, within one process. Nothing is
// buffered: a transfer holds its stream until the other half is running too.
#include <nccl.h>

#include <array>
#include <cstring>
#include <memory>

#include "tests/fake_cuda/world.hpp"

using namespace troupe::fake;

namespace {

struct Transfer {
  const void* from;
  void* to;
  std::size_t bytes;
  cudaStream_t stream;
  std::uint64_t order = 0;
  bool is_done = false;

  bool is_running() const {
    return world().is_running(*stream) && stream->queue.front().order == order;
  }
};

struct Side {
  bool has_joined = false;
  bool has_aborted = false;
  std::deque<std::shared_ptr<Transfer>> pending;
};

using Channel = std::array<Side, 2>;

std::vector<std::shared_ptr<Channel>> channels;
thread_local int group_depth = 0;
thread_local std::vector<ncclComm_t> aborted;

}  // namespace

struct ncclComm {
  std::shared_ptr<Channel> channel;
  int rank;
  int card;
  /// How often the state is still "in progress", and what then reaches its stream.
  int polls_left = 2;
  std::shared_ptr<Transfer> delayed;

  Side& own() const { return (*channel)[rank]; }
  Side& other() const { return (*channel)[1 - rank]; }
};

namespace {

void enqueue(const ncclComm& end, const std::shared_ptr<Transfer>& transfer) {
  end.own().pending.push_back(transfer);
  const auto is_ready = [end, transfer] {
    if (transfer->is_done || end.own().has_aborted) return true;
    return end.own().pending.front() == transfer && !end.other().has_aborted &&
           !end.other().pending.empty() && end.other().pending.front()->is_running();
  };
  const auto run = [end, transfer] {
    if (transfer->is_done || end.own().has_aborted) return;
    Transfer& other = *end.other().pending.front();
    const auto& [sent, received] =
        transfer->from != nullptr ? std::pair(*transfer, other) : std::pair(other, *transfer);
    require(sent.bytes == received.bytes && received.to != nullptr, "a send meets its receive");
    std::memcpy(received.to, sent.from, sent.bytes);
    other.is_done = true;
    for (Side& side : *end.channel) side.pending.pop_front();
  };
  transfer->order = world().enqueue(transfer->stream, {run, is_ready});
}

ncclResult_t begin(ncclComm_t end, int peer, ncclDataType_t type, const Transfer& transfer) {
  require(end->polls_left == 0, "a communicator that is in progress takes no transfer");
  require(peer == 1 - end->rank && type == ncclFloat32, "floats go to the other rank");
  require(is_on_card(transfer.from != nullptr ? transfer.from : transfer.to, transfer.bytes),
          "a transfer stays within one allocation");
  end->delayed = std::make_shared<Transfer>(transfer);
  end->polls_left = 2;
  return ncclInProgress;
}

/// Freeing a communicator's memory waits for its whole card.
void free_aborted() {
  for (ncclComm_t end : aborted) {
    world().wait_until_idle(end->card);
    delete end;
    --tally().live_objects;
  }
  aborted.clear();
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

ncclResult_t ncclGetVersion(int* version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "the remote process exited" : "another error";
}

const char* ncclGetLastError(ncclComm_t /*end*/) {
  return "fake";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const Call call(__func__);
  if (call.injected != cudaSuccess) return ncclSystemError;
  const std::size_t index = channels.size();
  channels.push_back(std::make_shared<Channel>());
  std::memcpy(id->internal, &index, sizeof index);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* end, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  const Call call(__func__);
  require(ranks == 2 && config->blocking == 0, "a communicator has two ranks and does not block");
  std::size_t index = 0;
  std::memcpy(&index, id.internal, sizeof index);
  require(index < channels.size(), "both ends of a link are in this process");
  *end = new ncclComm{channels[index], rank, current_card()};
  (*end)->own().has_joined = true;
  ++tally().live_objects;
  return ncclInProgress;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t end, ncclResult_t* state) {
  const Call call(__func__);
  if (end->polls_left > 0 && end->other().has_joined && --end->polls_left == 0 && end->delayed)
    enqueue(*end, end->delayed);
  *state = end->polls_left > 0 ? ncclInProgress : ncclSuccess;
  if (end->other().has_aborted && !end->own().pending.empty()) *state = ncclRemoteError;
  return ncclSuccess;
}

ncclResult_t ncclSend(const void* from, std::size_t count, ncclDataType_t type, int peer,
                      ncclComm_t end, cudaStream_t stream) {
  const Call call(__func__);
  return begin(end, peer, type, {from, nullptr, count * sizeof(float), stream});
}

ncclResult_t ncclRecv(void* to, std::size_t count, ncclDataType_t type, int peer, ncclComm_t end,
                      cudaStream_t stream) {
  const Call call(__func__);
  return begin(end, peer, type, {nullptr, to, count * sizeof(float), stream});
}

ncclResult_t ncclGroupStart() {
  ++group_depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  const Call call(__func__);
  if (--group_depth == 0) free_aborted();
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t end) {
  const Call call(__func__);
  end->own().has_aborted = true;
  aborted.push_back(end);
  if (group_depth == 0) free_aborted();
  return ncclSuccess;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
