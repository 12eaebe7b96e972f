#pragma once

// The pairs of one row of a periodic search, on their way to being cut and sorted.

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "algorithms/periodic/rows.h"
#include "backends/cpu/executor.h"
#include "backends/cpu/search/sort_pairs.h"

NF_BEGIN_ISA
namespace nearfield::cpu::NF_ISA {

template <class T, int kDim = 3>
class ImageBuffer {
 public:
  using Item = Image<T, kDim>;
  using Index = LaneInt<T>;

  /// For some buffers of `room` images.
  class Memory {
   public:
    Memory(Executor& exec, int64_t room, int count)
        : stride_(2 * (ceil_div(room, kLanes<T>) + 2) * kLanes<T>),
          images_(exec.scratch<Item>(stride_ * count)),
          keys_(exec.scratch<T>(stride_ * count)),
          places_(exec.scratch<Index>(stride_ * count)) {}

    [[nodiscard]] ImageBuffer get(int number) const {
      const int64_t first = stride_ * number;
      return {images_.get() + first, PairArrays<T>{keys_.get(), places_.get()}.from(first),
              stride_ / 2};
    }

   private:
    int64_t stride_;
    Scratch<Item> images_;
    Scratch<T> keys_;
    Scratch<Index> places_;
  };

  ImageBuffer(Item* images, PairArrays<T> keys, int64_t room)
      : images_(images), spare_(images + room), keys_(keys), room_(room) {}

  [[nodiscard]] int64_t size() const { return size_; }
  [[nodiscard]] const Item& back() const { return images_[size_ - 1]; }
  void clear() { size_ = 0; }
  NF_INLINE void add(const Item& image) { images_[size_++] = image; }

  /// Keeps the first `wanted`, in order. Vectors sort by the first key alone, which leaves the runs
  /// of equal keys.
  void keep_first(Sort order, int64_t wanted) {
    wanted = smaller(wanted, size_);
    if (wanted == 0) return;
    T* keys = keys_.distance;
    Index* places = keys_.index;
    for (int64_t i = 0; i < size_; ++i) {
      keys[i] = order == Sort::index ? static_cast<T>(images_[i].index) : images_[i].distance;
      places[i] = static_cast<Index>(i);
    }
    PairSorter<T, Sort::distance>(keys_, keys_.from(room_)).sort({.end = size_}, wanted);
    for (int64_t i = 0; i < wanted; ++i) spare_[i] = images_[places[i]];
    int64_t count = wanted;
    for (int64_t i = wanted; i < size_; ++i) {
      if (keys[i] == keys[wanted - 1]) spare_[count++] = images_[places[i]];
    }
    const auto before = [order](const Item& a, const Item& b) { return comes_before(order, a, b); };
    for (int64_t begin = 0, end = 1; begin < wanted; begin = end++) {
      while (end < wanted && keys[end] == keys[begin]) ++end;
      const int64_t last = end == wanted ? count : end;
      if (last - begin > 1) std::sort(spare_ + begin, spare_ + last, before);
    }
    std::swap(images_, spare_);
    size_ = wanted;
  }

  /// With the roots taken.
  NF_INLINE void write(const ImageRow<T, kDim>& row) const {
    for (int64_t at = 0; at < size_; ++at) {
      Item image = images_[at];
      if (row.rows->take_root) image.distance = std::sqrt(image.distance);
      row.set(at, image);
    }
  }

 private:
  Item* images_;
  Item* spare_;
  PairArrays<T> keys_;
  int64_t room_;
  int64_t size_ = 0;
};

}  // namespace nearfield::cpu::NF_ISA
NF_END_ISA
