#include "recipe/recipe.h"

#include <algorithm>

namespace boxwright {
namespace {

bool is_fed(const std::vector<Feed>& feeds, FeedSource source) {
  return std::ranges::any_of(feeds, [&](const Feed& feed) {
    return std::ranges::count(feed.values, Feed::Value(source)) > 0;
  });
}

}  // namespace

bool Recipe::uses_conf() const { return cascade || head.scores || is_fed(feeds, FeedSource::conf); }

bool Recipe::uses_iou() const {
  return (nms.kind != NmsKind::none && nms.kind != NmsKind::soft_gaussian) ||
         is_fed(feeds, FeedSource::iou);
}

}  // namespace boxwright
