#include "actors/weights/cache.hpp"

#include <fmt/core.h>

#include <atomic>

#include "actors/log.hpp"

namespace troupe {
namespace {

constexpr std::uint64_t max_backlog_bytes = 64 << 20;

}  // namespace

struct WeightCache::Shared {
  explicit Shared(const NodeOptions& options)
      : node(options.name), folder(options.cache_folder, options.cache_bytes) {}

  void attempt(const std::function<void()>& work) {
    try {
      work();
    } catch (const std::exception& error) {
      if (std::exchange(has_complained, true)) return;
      log_info(fmt::format("node {} cannot keep weights in {}: {}; it goes on without them there",
                           node, folder.path().string(), error.what()));
    }
  }

  std::string node;
  CacheFolder folder;
  bool has_complained = false;
  std::atomic<std::uint64_t> backlog_bytes = 0;
};

WeightCache::WeightCache(const NodeOptions& options, std::shared_ptr<Runner> runner)
    : shared_(std::make_shared<Shared>(options)), runner_(std::move(runner)) {}

void WeightCache::survey(std::function<void(Inventory)> done) const {
  runner_->submit([shared = shared_, done = std::move(done)] {
    Inventory inventory;
    shared->attempt([&] { inventory = shared->folder.survey(); });
    done(std::move(inventory));
  });
}

void WeightCache::restore(std::string digest, WeightShape shape, std::weak_ptr<Weight> weight,
                          std::function<void(bool)> done) const {
  runner_->submit([shared = shared_, digest = std::move(digest), shape, weight = std::move(weight),
                   done = std::move(done)] {
    bool is_restored = false;
    shared->attempt([&] { is_restored = shared->folder.restore(digest, shape, weight); });
    done(is_restored);
  });
}

void WeightCache::reserve(Drafts drafts, bool may_evict,
                          std::function<void(std::vector<bool>)> done) const {
  runner_->submit(
      [shared = shared_, drafts = std::move(drafts), may_evict, done = std::move(done)] {
        shared->attempt([&] { shared->folder.reserve(drafts, may_evict); });
        std::vector<bool> has_room;
        for (const std::shared_ptr<Draft>& draft : drafts) has_room.push_back(draft->is_open());
        done(std::move(has_room));
      });
}

void WeightCache::append(std::shared_ptr<Draft> draft, std::string_view bytes,
                         std::shared_ptr<const void> holder, std::function<void()> done) const {
  shared_->backlog_bytes += bytes.size();
  runner_->submit([shared = shared_, draft = std::move(draft), bytes, holder = std::move(holder),
                   done = std::move(done)] {
    shared->attempt([&] { draft->append(bytes); });
    shared->backlog_bytes -= bytes.size();
    if (done) done();
  });
}

void WeightCache::discard(std::shared_ptr<Draft> draft) const {
  runner_->submit([draft = std::move(draft)] { draft->discard(); });
}

bool WeightCache::is_behind() const {
  return shared_->backlog_bytes > max_backlog_bytes;
}

}  // namespace troupe
