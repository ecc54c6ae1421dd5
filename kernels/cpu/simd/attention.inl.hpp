// Part of tiers.cpp: flash-style attention over KV pages.

/// The online softmax of one query. It holds no Vector, because GCC compiles an implicit
/// constructor for the baseline instruction set, from which NEON's vectors cannot be constructed.
struct Softmax {
  alignas(Vector) float totals[lanes];
  float peak;
};

/// Turns one page's scores into weights, with 0 outside [begin, end), and rescales the sums over
/// earlier pages if the peak rises.
HWY_INLINE void weigh_page(float* scores, std::size_t begin, std::size_t end, Softmax& softmax,
                           float* sums, std::size_t width) {
  constexpr float masked = std::numeric_limits<float>::lowest();
  if (begin >= end) {
    std::fill_n(scores, page_tokens, 0.0F);
    return;
  }
  std::fill(scores, scores + begin, masked);
  std::fill(scores + end, scores + page_tokens, masked);
  Vector peaks = hn::Set(floats, softmax.peak);
  for (std::size_t key = 0; key < page_tokens; key += lanes) {
    peaks = hn::Max(peaks, hn::LoadU(floats, scores + key));
  }
  peaks = hn::MaxOfLanes(floats, peaks);
  Vector totals = hn::LoadU(floats, softmax.totals);
  if (hn::GetLane(peaks) > softmax.peak) {
    const Vector decay = exp_weight(floats, hn::Sub(hn::Set(floats, softmax.peak), peaks));
    for (std::size_t index = 0; index < width; index += lanes) {
      hn::StoreU(hn::Mul(hn::LoadU(floats, sums + index), decay), floats, sums + index);
    }
    totals = hn::Mul(totals, decay);
    softmax.peak = hn::GetLane(peaks);
  }
  for (std::size_t key = 0; key < page_tokens; key += lanes) {
    const Vector weights = exp_weight(floats, hn::Sub(hn::LoadU(floats, scores + key), peaks));
    hn::StoreU(weights, floats, scores + key);
    totals = hn::Add(totals, weights);
  }
  hn::StoreU(totals, floats, softmax.totals);
}

template <class Format>
void attend_as(const AttentionTask& task, float* scratch) {
  const std::size_t size = task.kv.size;
  const std::size_t width = round_up(size, kv_row_multiple);
  const std::size_t count = task.tokens * task.heads;
  const FloatRows queries{scratch, width};
  const FloatRows sums{queries.row(count), width};
  const FloatRows scores{sums.row(count), page_tokens};
  const auto head_of = [&](FloatRows rows, std::size_t query) {
    return rows.row(query / task.heads) + query % task.heads * size;
  };
  const auto first_key = [&](std::size_t position) {
    return task.window == 0 ? 0 : position + 1 - std::min(position + 1, task.window);
  };
  const auto copy_scaled = [&](const float* from, float scale, float* to) HWY_ATTR {
    for_each_vector(size, [&](auto tag, std::size_t index) HWY_ATTR {
      hn::StoreU(hn::Mul(hn::LoadU(tag, from + index), hn::Set(tag, scale)), tag, to + index);
    });
  };

  const bool is_fp8 = task.kv.type == DType::fp8;
  const float stored_scale = is_fp8 ? fp8_in_f16_scale : 1;
  const auto readable = [&](const char* stored, std::size_t values) HWY_ATTR {
    if (!is_fp8) return stored;
    widen_fp8(stored, values, reinterpret_cast<std::int16_t*>(scores.row(count)));
    return reinterpret_cast<const char*>(scores.row(count));
  };

  Softmax softmax[max_task_queries];
  std::fill_n(sums.data, count * width, 0.0F);
  for (std::size_t query = 0; query < count; ++query) {
    copy_scaled(head_of(task.queries, query), task.scale * stored_scale, queries.row(query));
    softmax[query] = {{}, std::numeric_limits<float>::lowest()};
  }

  const std::size_t end_position = task.first_position + task.tokens;
  for (std::size_t start = first_key(task.first_position) / page_tokens * page_tokens;
       start < end_position; start += page_tokens) {
    const std::size_t page = task.pages[start / page_tokens];
    const auto slot = [&](std::size_t key) {
      return std::clamp(key, start, start + page_tokens) - start;
    };
    // Slots past the task's last token may hold another sequence's values, so none is summed.
    const std::size_t keys = slot(end_position);
    // The hardware cannot guess the next page, so each product prefetches for the one after it.
    const std::size_t next_page =
        start + page_tokens < end_position ? task.pages[start / page_tokens + 1] : page;
    multiply_plain<Format>({reinterpret_cast<char*>(queries.data), width * sizeof(float),
                            readable(task.kv.keys(page), size * page_tokens),
                            page_tokens * Format::column_bytes, size, scores, false},
                           count, round_up(keys, kv_row_multiple), task.kv.values(page),
                           bytes_of(task.kv.type, 1));
    for (std::size_t position = task.first_position, query = 0; query < count; ++position) {
      for (std::size_t head = 0; head < task.heads; ++head, ++query) {
        weigh_page(scores.row(query), slot(first_key(position)), slot(position + 1), softmax[query],
                   sums.row(query), width);
      }
    }
    multiply_plain<Format>({reinterpret_cast<char*>(scores.data), page_tokens * sizeof(float),
                            readable(task.kv.values(page), keys * width),
                            width * Format::column_bytes, keys, sums, true},
                           count, width, task.kv.keys(next_page), bytes_of(task.kv.type, 1));
  }

  for (std::size_t query = 0; query < count; ++query) {
    const float total = lane_sum(hn::LoadU(floats, softmax[query].totals));
    copy_scaled(sums.row(query), stored_scale / total, head_of(task.output, query));
  }
}

inline void attend(const AttentionTask& task, float* scratch) {
  if (task.kv.type == DType::f32) return attend_as<F32Format>(task, scratch);
  attend_as<F16Format>(task, scratch);
}
