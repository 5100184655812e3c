#include <cmath>

#include "recipe/keys.h"
#include "recipe/parse_head.h"

namespace boxwright {
namespace {

constexpr size_t kMostLevels = 64;
constexpr int kMostPerCell = 4096;

enum class AnchorKind { grid, ssd, sizes };

/// The entry for one level of a key that has one per level.
std::optional<TomlValue> of_level(const TomlValue& table, std::string_view key, size_t level,
                                  size_t levels) {
  const auto value = table.find(key);
  return value ? std::optional(value->list(levels)[level]) : std::nullopt;
}

float read_side(const TomlValue& value) { return value.number(kSmallest, kLargest); }

void check_per_cell(const TomlValue& table, const std::vector<CellAnchor>& anchors) {
  if (anchors.size() > kMostPerCell) table.reject("makes more than 4096 anchors in a cell");
}

/// In Caffe's order, which torchvision shares: each size's square, its larger square, then its
/// other shapes.
void add_ssd_anchors(const TomlValue& table, size_t level, size_t levels, float offset,
                     std::vector<CellAnchor>& anchors) {
  const std::vector<TomlValue> sizes = table.require("min_sizes").list(levels)[level].list();
  const auto per_size = [&](std::string_view key) {
    const auto value = of_level(table, key, level, levels);
    return value ? value->list(sizes.size()) : std::vector<TomlValue>();
  };
  const std::vector<TomlValue> max_sizes = per_size("max_sizes");
  const std::vector<TomlValue> densities = per_size("density");
  std::vector<float> roots;
  if (const auto ratios = of_level(table, "aspect_ratios", level, levels)) {
    for (const TomlValue& ratio : ratios->list()) {
      if (const float root = std::sqrt(read_side(ratio)); root != 1) roots.push_back(root);
    }
  }

  for (size_t i = 0; i < sizes.size(); ++i) {
    const int density = densities.empty() ? 1 : densities[i].integer(1, 64);
    const auto place = [&](int step) {
      return density == 1 ? offset : static_cast<float>(step) / density;
    };
    const auto add = [&](float width, float height) {
      for (int y = 0; y < density; ++y) {
        for (int x = 0; x < density; ++x) anchors.push_back({place(x), place(y), width, height});
      }
      check_per_cell(table, anchors);
    };
    const float side = read_side(sizes[i]);
    add(side, side);
    if (!max_sizes.empty()) {
      const float between = std::sqrt(side * read_side(max_sizes[i]));
      add(between, between);
    }
    for (const float root : roots) {
      add(side * root, side / root);
      add(side / root, side * root);
    }
  }
}

AnchorLevel read_level(const TomlValue& table, AnchorKind kind, size_t index, size_t levels) {
  AnchorLevel level{table.require("strides").list()[index].integer(1, kLargest)};
  const auto offsets = table.find("offset");
  const float offset = offsets ? offsets->one_or_list(levels)[index].number(0, 1) : 0.5F;
  if (kind == AnchorKind::ssd) {
    add_ssd_anchors(table, index, levels, offset, level.anchors);
  } else if (kind == AnchorKind::sizes) {
    for (const TomlValue& size : table.require("sizes").list(levels)[index].list()) {
      const std::vector<TomlValue> sides = size.list(2);
      level.anchors.push_back({offset, offset, read_side(sides[0]), read_side(sides[1])});
    }
    check_per_cell(table, level.anchors);
  } else {
    const auto counts = table.find("per_cell");
    const float side = level.stride;
    level.anchors.assign(counts ? counts->one_or_list(levels)[index].integer(1, kMostPerCell) : 1,
                         {offset, offset, side, side});
  }
  return level;
}

}  // namespace

AnchorSpec read_anchors(const TomlValue& table) {
  table.expect_keys({"kind", "strides", "per_cell", "min_sizes", "max_sizes", "aspect_ratios",
                     "density", "sizes", "offset", "order", "spacing", "clip"});
  const auto kind = table.require("kind").choice<AnchorKind>(
      {{"grid", AnchorKind::grid}, {"ssd", AnchorKind::ssd}, {"sizes", AnchorKind::sizes}});
  if (kind != AnchorKind::grid) {
    refuse_keys(table, {"per_cell"}, "is for kind \"grid\"; here a cell has one anchor per size");
  }
  if (kind != AnchorKind::ssd) {
    refuse_keys(table, {"min_sizes", "max_sizes", "aspect_ratios", "density"},
                "is for kind \"ssd\"");
  }
  if (kind != AnchorKind::sizes) refuse_keys(table, {"sizes"}, "is for kind \"sizes\"");

  AnchorSpec anchors;
  const size_t levels = table.require("strides").list().size();
  if (levels > kMostLevels) table.require("strides").reject("must have at most 64 levels");
  for (size_t i = 0; i < levels; ++i) anchors.levels.push_back(read_level(table, kind, i, levels));
  if (const auto value = table.find("order")) {
    anchors.order = value->choice<AnchorOrder>(
        {{"by-cell", AnchorOrder::by_cell}, {"by-anchor", AnchorOrder::by_anchor}});
  }
  if (const auto value = table.find("spacing")) {
    anchors.spacing = value->choice<CellSpacing>({{"stride", CellSpacing::stride},
                                                  {"even", CellSpacing::even},
                                                  {"even-whole", CellSpacing::even_whole}});
  }
  read_flag(table, "clip", anchors.clip);
  return anchors;
}

}  // namespace boxwright
