#include "backends/cpu/indexing/rows.h"

#include <atomic>
#include <cstring>

#include "algorithms/indexing/add_rows.h"
#include "algorithms/indexing/move_rows.h"
#include "backends/cpu/executor.h"
#include "backends/cpu/indexing/batch.h"

namespace nearfield::cpu {
namespace {

constexpr int64_t kBytesPerThread = 256 << 10;

/// The portable versions share a single row between threads, which pays for rows longer than this.
constexpr int64_t kLongestRow = 64 << 10;

/// Copies from kSize to 2 * kSize bytes by two moves that may overlap.
template <int64_t kSize>
void copy_ends(std::byte* to, const std::byte* from, int64_t bytes) {
  std::memcpy(to, from, kSize);
  std::memcpy(to + bytes - kSize, from + bytes - kSize, kSize);
}

/// The branches always go the same way, and so cost less than a call.
inline void copy_row(std::byte* to, const std::byte* from, int64_t bytes) {
  if (bytes > 32) {
    std::memcpy(to, from, bytes);
  } else if (bytes >= 16) {
    copy_ends<16>(to, from, bytes);
  } else if (bytes >= 8) {
    copy_ends<8>(to, from, bytes);
  } else if (bytes >= 4) {
    copy_ends<4>(to, from, bytes);
  } else if (bytes >= 2) {
    copy_ends<2>(to, from, bytes);
  } else {
    *to = *from;
  }
}

/// On the row-major side. Among so many misses, the processor's own prefetch falls behind.
NF_INLINE void fetch_next_rows(const std::byte* row, int64_t bytes) {
  constexpr int64_t kAhead = 2048;
  if (bytes > kCacheLine && bytes <= kAhead)
    fetch_lines(reinterpret_cast<uintptr_t>(row) + kAhead, bytes);
}

/// Calls `work(batch)` for rows [begin, end), and returns whether they were all in range.
template <class Work>
bool for_batches(const PickedRows& rows, int64_t begin, int64_t end, Work work) {
  RowBatch batch;
  bool valid = true;
  for (int64_t first = begin; first < end; first += RowBatch::kCapacity) {
    valid &= batch.locate(rows, first, smaller<int64_t>(end - first, RowBatch::kCapacity));
    work(batch);
  }
  return valid;
}

/// Large enough to span huge pages, so that two threads rarely fault in the same one.
int64_t rows_per_task(const Executor& exec, const Transfer& transfer) {
  const int64_t cost = transfer.row_bytes + 16;
  const int64_t share = transfer.rows.count * cost / (4 * int64_t{exec.num_threads()});
  return ceil_div(clamped<int64_t>(share, kBytesPerThread, 32 << 20), cost);
}

/// Calls `write(row, offset)` for the rows that are in range, in their order for each target. Where
/// targets may repeat, every thread reads the whole index and takes those that fall to it.
template <class Write>
void write_in_order(const Executor& exec, const Transfer& transfer, bool distinct, Write write) {
  const PickedRows& rows = transfer.rows;
  const int64_t bytes = transfer.row_layout.is_dense() ? transfer.row_bytes : 1;
  const bool alike =
      transfer.is_dense() && transfer.other_layout.lengths[0].value() == rows.count * bytes;
  const std::byte* values = alike ? transfer.other : nullptr;
  if (distinct) {
    exec.for_blocks(rows.count, rows_per_task(exec, transfer),
                    [&](int64_t begin, int64_t end, int) {
                      for_batches(rows, begin, end, [&](const RowBatch& batch) {
                        batch.for_each(transfer.base, bytes, values, write);
                      });
                    });
    return;
  }
  // Beyond a few threads to a cache line of row, reading the index is all that more would do.
  const int64_t useful = smaller(rows.count * (transfer.row_bytes + 16) / kBytesPerThread,
                                 8 * ceil_div(transfer.row_bytes, kCacheLine));
  const auto shares = clamped<int64_t>(useful, 1, exec.num_threads());
  exec.for_blocks(shares, 1, [&](int64_t share, int64_t, int) {
    for_batches(rows, 0, rows.count, [&](RowBatch& batch) {
      batch.keep_share(share, shares);
      batch.for_each(transfer.base, bytes, values, write);
    });
  });
}

template <class Sum>
void add_in_order(const Executor& exec, const Addition& addition, bool distinct, Sum sum) {
  const int64_t width = addition.width.value();
  const bool dense = addition.transfer.is_dense();
  write_in_order(exec, addition.transfer, distinct, [&, width, dense](int64_t row, int64_t offset) {
    const auto add = [&](std::byte* to, const std::byte* value) {
      sum.store(to, sum.add(sum.load(to), value));
    };
    if (!dense) {
      for (int64_t at = 0; at < width; ++at)
        add(addition.target(offset, at), addition.value(row, at));
      return;
    }
    std::byte* to = addition.target(offset, 0);
    const std::byte* from = addition.value(row, 0);
    for (int64_t at = 0; at < width; ++at) {
      add(to + (at * sum.target_bytes()), from + (at * sum.value_bytes()));
    }
  });
}

}  // namespace

bool get_rows(const Context& ctx, const Selection& selection, const TensorView& out, bool check) {
  const Transfer transfer(selection, out);
  if (!transfer.is_dense() || transfer.row_bytes > kLongestRow) {
    return portable_get_rows<Executor>(ctx, selection, out, check);
  }
  const Executor exec(ctx);
  const auto get = [base = transfer.base, to = transfer.other, bytes = transfer.row_bytes](
                       int64_t row, int64_t offset) {
    fetch_next_rows(to + (row * bytes), bytes);
    if (offset != kNoRow) {
      copy_row(to + (row * bytes), base + offset, bytes);
    } else {
      std::memset(to + (row * bytes), 0, bytes);
    }
  };
  std::atomic<bool> valid = true;
  const PickedRows& rows = transfer.rows;
  exec.for_blocks(rows.count, rows_per_task(exec, transfer), [&](int64_t begin, int64_t end, int) {
    const auto work = [&](const RowBatch& batch) {
      batch.for_each(transfer.base, transfer.row_bytes, nullptr, get);
    };
    if (!for_batches(rows, begin, end, work)) valid = false;
  });
  return valid;
}

bool set_rows(const Context& ctx, const Selection& selection, const TensorView& values,
              bool check) {
  const Transfer transfer(selection, values);
  if (transfer.row_bytes > kLongestRow) {
    return portable_set_rows<Executor>(ctx, selection, values, check);
  }
  if (check && !in_range<Executor>(ctx, selection)) return false;
  const Executor exec(ctx);
  if (transfer.is_dense()) {
    write_in_order(
        exec, transfer, selection.distinct,
        [base = transfer.base, from = transfer.other, bytes = transfer.row_bytes](
            int64_t row, int64_t offset) { copy_row(base + offset, from + (row * bytes), bytes); });
  } else {
    write_in_order(exec, transfer, selection.distinct, [&](int64_t row, int64_t offset) {
      move_bytes<Direction::set>(transfer, row, offset, 0, transfer.row_bytes);
    });
  }
  return true;
}

void add_rows(const Context& ctx, const Selection& selection, const TensorView& values,
              DType common) {
  const Addition addition(selection, values);
  if (addition.transfer.row_bytes > kLongestRow) {
    portable_add_rows<Executor>(ctx, selection, values, common);
    return;
  }
  with_sum(selection.base.dtype(), values.dtype(), common,
           [&](auto sum) { add_in_order(Executor(ctx), addition, selection.distinct, sum); });
}

}  // namespace nearfield::cpu
