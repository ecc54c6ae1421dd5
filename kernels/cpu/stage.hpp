#pragma once

#include <array>

#include "kernels/cpu/sampler.hpp"
#include "kernels/cpu/workspace.hpp"

namespace troupe::cpu {

/// Runs an OpList op by op. A batch is done when start() returns.
class CpuStage final : public Stage {
 public:
  CpuStage(const Tier& tier, ThreadPool& pool, OpList list, Weights weights,
           std::uint32_t kv_pages);

  void start(const Batch& batch) override;
  bool finish(Outcome& outcome) override;
  std::string offer_link() override { refuse_link(); }
  void accept_link(std::string_view /*id*/) override { refuse_link(); }
  bool is_linked() override { return true; }

 private:
  /// What one thread needs to answer a question.
  struct Answerer {
    Sampler sampler;
    std::vector<Token> history;
  };

  [[noreturn]] static void refuse_link();
  void forward(const Batch& batch);
  void predict(std::span<const Question> questions);
  Prediction answer(const Question& question, const RowScores& scores, Answerer& answerer) const;
  /// Resolves an earlier_token().
  Token known(Token token) const;
  std::size_t row_bytes(BufferId buffer) const;

  OpList list_;
  Workspace work_;
  std::vector<const RotaryOp*> rotaries_;
  std::vector<Answerer> answerers_;
  std::size_t rows_ = 0;
  std::vector<Prediction> predictions_;
  /// What the last finished batch chose.
  std::array<Token, max_step_rows> chosen_{};
};

}  // namespace troupe::cpu
