#include "core/pages.h"

#include <sys/mman.h>

#include <memory>

namespace boxwright {

void map_pages_now([[maybe_unused]] void* data, [[maybe_unused]] size_t bytes) {
#if defined(MADV_POPULATE_WRITE) && defined(MADV_HUGEPAGE)
  // It is only advice, so a kernel that does not know it costs nothing but time.
  const auto advise = [&](size_t page, size_t fewest_pages, int advice) {
    void* start = data;
    size_t space = bytes;
    if (std::align(page, page * fewest_pages, start, space) != nullptr) {
      ::madvise(start, space / page * page, advice);
    }
  };
  advise(2 << 20, 1, MADV_HUGEPAGE);
  advise(4 << 10, 3, MADV_POPULATE_WRITE);
#endif
}

}  // namespace boxwright
